//! The `systole` command.

fn main() -> std::process::ExitCode {
    systole::command::main(std::env::args_os()).into()
}
