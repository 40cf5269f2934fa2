//! A driver's log lines and standard output. They are held until the call ends, when the keys that it issued are known.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::io::AsyncWrite;
use wasmtime_wasi::{
    cli::{IsTerminal, StdoutStream},
    p2::{OutputStream, Pollable, StreamError, StreamResult},
};

use crate::{
    bindings::host::Level,
    call::Call,
    limits::{KIB, MAX_LOG_VOLUME, Violation},
    redact::Redactor,
};

const MAX_LINES: usize = 100;
const MAX_LINE: usize = 2 * KIB;
/// What a write counts for at least, so that a flood of empty lines is a flood too.
const MIN_COST: usize = 64;
const GO_PANICS: [&str; 2] = ["panic: ", "fatal error: "];
const RUST_PANIC: &str = "panicked at ";

#[derive(Default)]
pub(crate) struct Log {
    lines: Vec<(Level, String)>,
    dropped: usize,
    /// The end of what went to stdout and stderr, where runtimes report a crash.
    output: Vec<u8>,
    /// What was printed from the start of a Go panic on. The trace that follows it can be long.
    panic: Vec<u8>,
    volume: usize,
}

impl Log {
    pub fn line(&mut self, level: Level, message: &str) -> Result<(), Violation> {
        // The last place is kept for a panic.
        if self.lines.len() < MAX_LINES + usize::from(message.starts_with(RUST_PANIC)) {
            self.lines.push((level, message[..message.floor_char_boundary(2 * MAX_LINE)].to_owned()));
        } else {
            self.dropped += 1;
        }
        self.count(message.len())
    }

    fn print(&mut self, bytes: &[u8]) -> Result<(), Violation> {
        self.output.extend_from_slice(bytes);
        let starts_panic = |at: &usize| GO_PANICS.iter().any(|start| self.output[*at..].starts_with(start.as_bytes()));
        let is_line_start = |at: &usize| *at == 0 || self.output[at - 1] == b'\n';
        let more = match self.panic.is_empty() {
            true => (0..self.output.len()).filter(is_line_start).find(starts_panic).map(|at| &self.output[at..]),
            false => Some(bytes),
        };
        self.panic.extend(more.unwrap_or_default().iter().take(MAX_LINE - self.panic.len()));
        self.output.drain(..self.output.len().saturating_sub(MAX_LINE));
        self.count(bytes.len())
    }

    fn count(&mut self, bytes: usize) -> Result<(), Violation> {
        self.volume += bytes.max(MIN_COST);
        if self.volume > MAX_LOG_VOLUME { Err(Violation::LogVolume) } else { Ok(()) }
    }

    /// A panic's own account, which begins with its cause. It is not yet cleaned.
    pub fn panic(&self) -> Option<String> {
        let is_rusts = |(level, line): &&(Level, String)| *level == Level::Error && line.starts_with(RUST_PANIC);
        let printed = (!self.panic.is_empty()).then(|| String::from_utf8_lossy(&self.panic).into_owned());
        self.lines.iter().rfind(is_rusts).map(|(_, line)| line.clone()).or(printed)
    }

    /// What the driver said before it crashed, not yet cleaned.
    pub fn last_words(&self) -> Option<String> {
        let printed = (!self.output.is_empty()).then(|| String::from_utf8_lossy(&self.output).into_owned());
        printed.or_else(|| self.lines.iter().rfind(|(level, _)| *level == Level::Error).map(|(_, line)| line.clone()))
    }

    pub fn emit(&self, redactor: Redactor<'_>) {
        let clean = |text: &str| redactor.clean(text, MAX_LINE);
        for (level, line) in &self.lines {
            match level {
                Level::Error => tracing::error!(target: "driver", "{}", clean(line)),
                Level::Warn => tracing::warn!(target: "driver", "{}", clean(line)),
                Level::Info => tracing::info!(target: "driver", "{}", clean(line)),
                Level::Debug => tracing::debug!(target: "driver", "{}", clean(line)),
            }
        }
        if !self.output.is_empty() {
            tracing::info!(target: "driver", "{}", clean(&String::from_utf8_lossy(&self.output)));
        }
        if self.dropped > 0 {
            tracing::warn!(dropped = self.dropped, "the driver logged more than the limit of {MAX_LINES} lines a call");
        }
    }
}

/// The guest's stdout and stderr.
#[derive(Clone)]
pub(crate) struct Output(pub Arc<Call>);

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 uses this, and it is not linked.
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let printed = self.0.record.lock().log.print(&bytes);
        printed.map_err(|violation| StreamError::Trap(self.0.stop(violation)))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 * KIB)
    }
}

#[async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_of_a_panic_outlives_whatever_else_is_said() {
        let (mut go, mut rust) = (Log::default(), Log::default());
        for piece in ["no panic: yet\n", "panic: ", "index out of range\n", &"goroutine 1\n".repeat(1000)] {
            go.print(piece.as_bytes()).unwrap();
        }
        assert!(go.panic().unwrap().starts_with("panic: index out of range\ngoroutine"));

        (0..2 * MAX_LINES).for_each(|_| rust.line(Level::Error, "chatter").unwrap());
        assert_eq!(rust.panic(), None);
        rust.line(Level::Error, "panicked at src/lib.rs:1:1: no key").unwrap();
        assert!(rust.panic().unwrap().ends_with("no key"));
    }
}
