//! Why the library or a command stopped, and the exit status that goes with it.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;

pub type Result<T> = std::result::Result<T, Error>;

/// ```
/// use systole::{Error, hardware, spec::Document};
///
/// let mut document = Document::example();
/// document.set("hardware.multipliers", "1")?;
/// assert!(matches!(hardware::estimate(&document.spec()?), Err(Error::DoesNotFit(_))));
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug, thiserror::Error)]
#[error("{}", self.message().text)]
#[non_exhaustive]
pub enum Error {
    /// A spec, a model, data or an option is wrong.
    Input(Message),
    /// No design for the network stays within the multipliers or the chip, or reaches the frame rate.
    DoesNotFit(Message),
    /// Fixed point does not follow float, the hardware differs from the reference, or a build's files were edited.
    CheckFailed(Message),
    /// An outside tool, a board or the operating system failed, or is missing.
    Outside(Message),
    /// A file could not be read or written.
    Io(ErrorKind, Message),
    /// The simulator cannot run the circuit.
    Simulator(Message),
}

#[derive(Debug)]
pub struct Message {
    pub text: String,
    /// What to do about it.
    pub help: Option<String>,
    place: Option<Box<Place>>,
}

#[derive(Debug)]
struct Place {
    file: String,
    text: String,
    span: Range<usize>,
}

impl Message {
    fn new(text: impl ToString) -> Self {
        Self { text: text.to_string(), help: None, place: None }
    }
}

/// The message of any variant, by value or by reference.
macro_rules! message_of {
    ($error:expr) => {
        match $error {
            Error::Input(message)
            | Error::DoesNotFit(message)
            | Error::CheckFailed(message)
            | Error::Outside(message)
            | Error::Io(_, message)
            | Error::Simulator(message) => message,
        }
    };
}

impl Error {
    pub fn input(message: impl ToString) -> Self {
        Self::Input(Message::new(message))
    }

    pub fn does_not_fit(message: impl ToString) -> Self {
        Self::DoesNotFit(Message::new(message))
    }

    pub fn check_failed(message: impl ToString) -> Self {
        Self::CheckFailed(Message::new(message))
    }

    /// An [`Error::Outside`].
    pub fn failed(message: impl ToString) -> Self {
        Self::Outside(Message::new(message))
    }

    pub fn io(kind: ErrorKind, message: impl ToString) -> Self {
        Self::Io(kind, Message::new(message))
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        message_of!(&mut self).help = Some(help.into());
        self
    }

    /// Underlines a part of a file.
    pub(crate) fn underline(mut self, file: &str, text: &str, span: Range<usize>) -> Self {
        message_of!(&mut self).place = Some(Box::new(Place { file: file.into(), text: text.into(), span }));
        self
    }

    pub fn message(&self) -> &Message {
        message_of!(self)
    }

    /// The message, the underlined line and the help, for a terminal.
    pub fn render(&self, colour: bool) -> String {
        let Message { text, help, place } = self.message();
        let snippet = place.as_ref().map(|place| {
            Snippet::source(&place.text).path(&place.file).annotation(AnnotationKind::Primary.span(place.span.clone()))
        });
        let help = help.as_deref().map(|help| Level::HELP.message(crate::progress::printable(help)));
        let group = Group::with_title(Level::ERROR.primary_title(text)).elements(snippet).elements(help);
        if colour { Renderer::styled() } else { Renderer::plain() }.render(&[group])
    }

    /// 2 where the user has to change the input, which includes a wrong path, and otherwise 1.
    pub fn status(&self) -> u8 {
        use ErrorKind::{AlreadyExists, IsADirectory, NotADirectory, NotFound, PermissionDenied};
        match self {
            Self::Input(_) | Self::DoesNotFit(_) => 2,
            Self::Io(NotFound | PermissionDenied | IsADirectory | NotADirectory | AlreadyExists, _) => 2,
            Self::CheckFailed(_) | Self::Outside(_) | Self::Io(..) | Self::Simulator(_) => 1,
        }
    }
}

/// Names the file in an I/O error.
pub trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| Error::io(error.kind(), format!("{}: {error}", path.display())))
    }
}

impl From<sw::data::Error> for Error {
    fn from(error: sw::data::Error) -> Self {
        Self::input(error)
    }
}

impl From<hw::sim::Error> for Error {
    fn from(error: hw::sim::Error) -> Self {
        match &error {
            hw::sim::Error::Waveform(cause) => Self::io(cause.kind(), error),
            _ => Self::Simulator(Message::new(error)),
        }
    }
}
