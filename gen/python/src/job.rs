//! Runs the library on a thread of its own, so that Python's can show progress and take Ctrl-C.

use crate::values::exception;
use pyo3::prelude::*;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use systole::command::console::Console;
use systole::progress::{Progress, Silent};

const POLL: Duration = Duration::from_millis(50);
/// As much as a program's main thread has.
const STACK_BYTES: usize = 8 << 20;

/// Jobs that were interrupted, and have yet to notice.
static STOPPING: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());

/// Who is told of progress: `False`, `True` or a function.
pub enum Watcher {
    Nobody,
    Console,
    Function(Py<PyAny>),
}

impl<'py> FromPyObject<'_, 'py> for Watcher {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if object.is_callable() {
            return Ok(Self::Function(object.to_owned().unbind()));
        }
        Ok(if object.is_truthy()? { Self::Console } else { Self::Nobody })
    }
}

/// The task, the steps that it has done and has in all, and a detail. A note has no task.
type Event = (String, usize, usize, String);

/// What a job has told, and Python has not yet heard.
#[derive(Default)]
struct Events {
    waiting: Vec<Event>,
    task: (String, usize),
}

struct Relay {
    shown: Box<dyn Progress + Send>,
    events: Mutex<Events>,
    interrupted: AtomicBool,
}

impl Relay {
    /// An interrupted job ends here, by unwinding, which leaves its build folder as a failure would.
    fn record(&self, record: impl FnOnce(&mut Events)) {
        if self.interrupted.load(Ordering::Relaxed) {
            resume_unwind(Box::new(()));
        }
        record(&mut self.events.lock().expect("recording does not panic"));
    }

    /// Passes on the events so far, and runs Python's signal handlers.
    fn report(&self, py: Python<'_>, watcher: &Watcher) -> PyResult<()> {
        let events = std::mem::take(&mut self.events.lock().expect("recording does not panic").waiting);
        if let Watcher::Function(function) = watcher {
            events.into_iter().try_for_each(|event| function.call1(py, event).map(drop))?;
        }
        py.check_signals()
    }
}

impl Progress for Relay {
    fn start(&self, task: &str, steps: usize) {
        self.record(|events| {
            events.task = (task.into(), steps);
            events.waiting.push((task.into(), 0, steps, String::new()));
        });
        self.shown.start(task, steps);
    }

    fn advance(&self, steps: usize, detail: &str) {
        self.record(|Events { waiting, task: (task, total) }| {
            waiting.pop_if(|(last, done, ..)| last == task && *done > 0);
            waiting.push((task.clone(), steps, *total, detail.into()));
        });
        self.shown.advance(steps, detail);
    }

    fn note(&self, text: &str) {
        self.record(|events| events.waiting.push((String::new(), 0, 0, text.into())));
        self.shown.note(text);
    }
}

/// An exception from a signal handler or from the watcher comes back at once. The job stops when it next tells of its
/// progress, and later jobs wait for that, since it may hold a build folder.
pub fn run<T: Send + 'static>(
    py: Python<'_>,
    watcher: Watcher,
    job: impl FnOnce(&dyn Progress) -> systole::Result<T> + Send + 'static,
) -> PyResult<T> {
    let stopping = || STOPPING.lock().expect("nothing panics here");
    while stopping().iter().any(|job| !job.is_finished()) {
        py.detach(|| thread::sleep(POLL));
        py.check_signals()?;
    }
    stopping().retain(|job| !job.is_finished());

    let shown: Box<dyn Progress + Send> =
        if matches!(watcher, Watcher::Console) { Box::new(Console::default()) } else { Box::new(Silent) };
    let relay = Arc::new(Relay { shown, events: Mutex::default(), interrupted: false.into() });
    let ((sender, receiver), progress) = (channel(), relay.clone());
    let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || drop(sender.send(job(&*progress))))?;
    let receiver = Mutex::new(receiver);
    loop {
        let received = py.detach(|| receiver.lock().expect("waiting does not panic").recv_timeout(POLL));
        if let Err(interruption) = relay.report(py, &watcher) {
            relay.interrupted.store(true, Ordering::Relaxed);
            stopping().push(thread);
            return Err(interruption);
        }
        match received {
            Ok(result) => return result.map_err(exception),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => resume_unwind(thread.join().expect_err("the job sent no result")),
        }
    }
}
