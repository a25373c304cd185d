//! Results go to standard output; progress and notes go to standard error.

use indicatif::{ProgressBar, ProgressStyle};
use std::io::{ErrorKind, IsTerminal, Write, stderr, stdout};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use systole::progress::{Progress, printable};
use systole::{Error, Result};

/// Between lines of progress in a log.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

/// Prints a result. A reader that has gone, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    match writeln!(stdout(), "{}", printable(text.trim_end())) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::io(error.kind(), format!("standard output: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn log(text: &str) {
    writeln!(stderr(), "{text}").ok();
}

/// A bar on a terminal, and an occasional line in a log.
#[derive(Default)]
pub struct Console(Mutex<Option<Task>>);

struct Task {
    bar: ProgressBar,
    logged: Instant,
}

impl Console {
    fn with_task<T>(&self, act: impl FnOnce(&mut Option<Task>) -> T) -> T {
        act(&mut self.0.lock().expect("drawing does not panic"))
    }
}

impl Task {
    fn line(&self) -> String {
        format!("{:>6.1} s  {}  {}", self.bar.elapsed().as_secs_f64(), self.bar.prefix(), self.bar.message())
            .trim_end()
            .into()
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        log(&self.line());
    }
}

impl Progress for Console {
    fn start(&self, task: &str, steps: usize) {
        let template = match steps {
            0 => "{elapsed:>8}  {prefix} {spinner} {wide_msg}",
            _ => "{elapsed:>8}  {prefix} [{bar:20}] {pos}/{len}, {eta} left  {wide_msg}",
        };
        let style = ProgressStyle::with_template(template).expect("the template is well formed").progress_chars("=> ");
        self.with_task(|current| {
            current.take();
            let bar = ProgressBar::new(steps as u64).with_style(style).with_prefix(printable(task));
            bar.enable_steady_tick(Duration::from_millis(200));
            *current = Some(Task { bar, logged: Instant::now() });
        });
    }

    fn advance(&self, steps: usize, detail: &str) {
        self.with_task(|current| {
            let Some(task) = current else { return };
            task.bar.set_position(steps as u64);
            task.bar.set_message(printable(detail));
            if !stderr().is_terminal() && task.logged.elapsed() > LOG_INTERVAL {
                task.logged = Instant::now();
                log(&format!("{} ({steps}/{})", task.line(), task.bar.length().unwrap_or_default()));
            }
        });
    }

    fn note(&self, text: &str) {
        self.with_task(|current| current.take());
        log(&format!("          {}", printable(text)));
    }
}
