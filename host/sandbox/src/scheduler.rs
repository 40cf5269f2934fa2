//! Keeps a driver that computes from holding up anything else.
//!
//! Nearly every call needs microseconds of CPU, so it runs on its caller's task. One that has used more than a tick
//! moves to blocking threads, where a driver's calls take turns on at most half of the cores, and four at most.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use tokio::{
    sync::{Notify, Semaphore},
    task::JoinError,
};
use tracing::{Dispatch, dispatcher};

/// How long a guest runs before it has to yield.
const TICK: Duration = Duration::from_millis(5);

/// Each thread takes memory, which must not grow with the node.
const MOST_THREADS: usize = 4;

/// Advances the engine's epoch while guest code runs, and sleeps otherwise.
pub(crate) struct Ticker {
    running: Arc<AtomicUsize>,
    thread: Thread,
}

impl Ticker {
    pub fn start(engine: &wasmtime::Engine) -> std::io::Result<Self> {
        let running = Arc::new(AtomicUsize::new(0));
        let (engine, guests) = (engine.clone(), Arc::downgrade(&running));
        let thread = thread::Builder::new().name("driver-ticker".into()).spawn(move || {
            while let Some(running) = guests.upgrade().map(|running| running.load(Ordering::SeqCst)) {
                if running == 0 {
                    thread::park();
                }
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        })?;
        Ok(Self { running, thread: thread.thread().clone() })
    }

    fn poll<F: Future>(&self, guest: Pin<&mut F>, context: &mut Context<'_>) -> Poll<F::Output> {
        if self.running.fetch_add(1, Ordering::SeqCst) == 0 {
            self.thread.unpark();
        }
        // At trace level the runtime logs the arguments of WASI calls, which hold secrets.
        let poll = dispatcher::with_default(&Dispatch::none(), || guest.poll(context));
        self.running.fetch_sub(1, Ordering::SeqCst);
        poll
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.thread.unpark();
    }
}

/// One driver's share of the CPU.
pub(crate) struct Scheduler {
    ticker: Arc<Ticker>,
    cores: Arc<Semaphore>,
}

impl Scheduler {
    pub fn new(ticker: Arc<Ticker>) -> Self {
        let half = thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, MOST_THREADS));
        Self { ticker, cores: Arc::new(Semaphore::new(half)) }
    }

    /// Runs a future that yields at each epoch. Dropping the result stops it within a tick.
    pub async fn run<F>(&self, guest: F) -> Result<F::Output, JoinError>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let mut guest = Box::pin(guest);
        let mut spent = Duration::ZERO;
        let quick = poll_fn(|context| {
            let started = Instant::now();
            let poll = self.ticker.poll(guest.as_mut(), context);
            spent += started.elapsed();
            if poll.is_pending() && spent >= TICK { Poll::Ready(None) } else { poll.map(Some) }
        });
        if let Some(output) = quick.await {
            return Ok(output);
        }

        let wakeup = Arc::new(Wakeup(Notify::new()));
        loop {
            let core = self.cores.clone().acquire_owned().await;
            let (ticker, waker) = (self.ticker.clone(), Waker::from(wakeup.clone()));
            let slice = tokio::task::spawn_blocking(move || {
                let poll = ticker.poll(guest.as_mut(), &mut Context::from_waker(&waker));
                drop(core);
                (poll, guest)
            });
            match slice.await? {
                (Poll::Ready(output), _) => return Ok(output),
                (Poll::Pending, unfinished) => guest = unfinished,
            }
            wakeup.0.notified().await;
        }
    }
}

struct Wakeup(Notify);

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}
