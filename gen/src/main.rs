//! The `systole` command.

mod command;

use std::io::{IsTerminal, stderr};
use std::process::ExitCode;

fn main() -> ExitCode {
    let Err(error) = command::run() else { return ExitCode::SUCCESS };
    command::console::log(&error.render(stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()));
    ExitCode::from(error.status())
}
