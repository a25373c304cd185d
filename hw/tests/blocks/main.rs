//! Each block on its own, against plain loops: under stalls, and with parameters that the planner would not choose.

mod channelwise;
mod conv;
mod draw;
mod elementwise;
mod harness;
mod layout;
mod resize;
mod rules;
mod timing;
