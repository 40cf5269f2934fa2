//! Bounds the compiler's threads, since each holds megabytes and a pod sees every core of its node.

use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use crate::{LoadError, limits::MIB, redact::printable};

const THREADS_EACH: usize = 2;
const AT_ONCE: usize = 2;
/// A Rust driver has a fifth of this and takes a second. One that carries an interpreter takes many.
pub(crate) const LARGE: usize = 2 * MIB;

pub(crate) struct Compiler {
    threads: usize,
    running: Mutex<Running>,
    finished: Condvar,
}

#[derive(Clone, Copy, Debug, Default)]
struct Running {
    all: usize,
    has_large: bool,
}

impl Running {
    /// Large modules go one at a time, which leaves room for small ones.
    fn admits(self, is_large: bool) -> bool {
        self.all < AT_ONCE && !(is_large && self.has_large)
    }
}

impl Compiler {
    pub fn bounded() -> Self {
        Self { threads: THREADS_EACH, running: Mutex::default(), finished: Condvar::new() }
    }

    pub fn on_every_core() -> Self {
        Self { threads: std::thread::available_parallelism().map_or(THREADS_EACH, usize::from), ..Self::bounded() }
    }

    /// Blocks until a module of `size` bytes may be compiled.
    pub fn turn(&self, size: usize) -> Turn<'_> {
        let (is_large, mut running) = (size >= LARGE, self.running.lock());
        self.finished.wait_while(&mut running, |running| !running.admits(is_large));
        running.all += 1;
        running.has_large |= is_large;
        Turn { compiler: self, is_large }
    }
}

pub(crate) struct Turn<'a> {
    compiler: &'a Compiler,
    is_large: bool,
}

impl Turn<'_> {
    pub fn compile<T: Send>(
        &self,
        digest: &str,
        work: impl FnOnce() -> wasmtime::Result<T> + Send,
    ) -> Result<T, LoadError> {
        let started = Instant::now();
        // In a shared pool, a large driver would make a small one wait. These threads also end with the work.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.compiler.threads);
        let pool = pool.thread_name(|_| "driver-compiler".to_owned()).build().map_err(LoadError::runtime)?;
        let compiled = pool.install(work).map_err(|error| LoadError::Invalid(printable(&format!("{error:#}"), 500)))?;
        tracing::info!(digest, elapsed = ?started.elapsed(), "compiled a driver module");
        Ok(compiled)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut running = self.compiler.running.lock();
        running.all -= 1;
        running.has_large &= !self.is_large;
        self.compiler.finished.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_modules_compile_at_once_of_which_one_may_be_large() {
        let compiler = Compiler::bounded();
        let cases: [(&[usize], bool, bool); 5] = [
            (&[LARGE], true, false),
            (&[1], true, true),
            (&[LARGE, 1], false, false),
            (&[1, 1], false, false),
            (&[], true, true),
        ];
        for (sizes, admits_small, admits_large) in cases {
            let _turns: Vec<_> = sizes.iter().map(|size| compiler.turn(*size)).collect();
            let running = *compiler.running.lock();
            assert_eq!((running.admits(false), running.admits(true)), (admits_small, admits_large), "{sizes:?}");
        }
    }
}
