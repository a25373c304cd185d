//! Each block on its own, against plain loops: under stalls, and with parameters that the planner would not choose.

mod adder_graph;
mod channelwise;
mod conv;
mod draw;
mod elementwise;
mod gather;
mod harness;
mod layout;
mod multiply;
mod recurrent;
mod resize;
mod rules;
mod softmax;
mod timing;
