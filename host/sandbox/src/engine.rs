//! From untrusted bytes to compiled code.

use std::{
    collections::HashMap,
    io::Read,
    num::NonZeroUsize,
    path::Path,
    sync::{Arc, Weak},
};

use flate2::read::MultiGzDecoder;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use wasmtime::component::{Component, Linker};

use crate::{
    LoadError, MAX_MODULE_SIZE, Module, compiler::Compiler, disk_cache::DiskCache, guest::Guest, module::Compiled,
    scheduler::Ticker,
};

/// Compiles drivers. Clones share their compiled code.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    engine: wasmtime::Engine,
    linker: Linker<Guest>,
    ticker: Arc<Ticker>,
    compiler: Compiler,
    disk: Option<DiskCache>,
    /// By digest. A slot is locked while it compiles, so that others wait for that result.
    slots: Mutex<HashMap<String, Arc<Slot>>>,
}

type Slot = Mutex<Weak<Compiled>>;

impl Engine {
    /// With a `cache_dir`, compiled code is kept in its folder `modules`. One that cannot be used costs only a warning.
    ///
    /// The compiler uses four threads at most, however many cores there are.
    pub fn new(cache_dir: Option<&Path>) -> Result<Self, LoadError> {
        Self::with(Compiler::bounded(), &config(), cache_dir)
    }

    /// Like [`new`](Self::new), for when someone is waiting and memory is not scarce.
    pub fn on_every_core(cache_dir: Option<&Path>) -> Result<Self, LoadError> {
        Self::with(Compiler::on_every_core(), &config(), cache_dir)
    }

    /// Like [`on_every_core`](Self::on_every_core), and logs the driver's stack whenever a call is stopped.
    pub fn with_backtraces(cache_dir: Option<&Path>) -> Result<Self, LoadError> {
        Self::with(Compiler::on_every_core(), config().wasm_backtrace_max_frames(NonZeroUsize::new(40)), cache_dir)
    }

    fn with(compiler: Compiler, config: &wasmtime::Config, cache_dir: Option<&Path>) -> Result<Self, LoadError> {
        let engine = wasmtime::Engine::new(config).map_err(LoadError::runtime)?;
        let disk = cache_dir.and_then(|dir| {
            DiskCache::open(&engine, dir)
                .inspect_err(
                    |error| tracing::warn!(dir = %dir.display(), %error, "compiled drivers will not be cached"),
                )
                .ok()
        });
        Ok(Self(Arc::new(Shared {
            linker: Guest::linker(&engine).map_err(LoadError::runtime)?,
            ticker: Arc::new(Ticker::start(&engine).map_err(LoadError::runtime)?),
            slots: Mutex::default(),
            compiler,
            disk,
            engine,
        })))
    }

    /// Compiles a component, raw or gzipped, unless it is in memory or on disk already. None of its code runs.
    pub async fn compile(&self, bytes: Vec<u8>) -> Result<Module, LoadError> {
        let (shared, span) = (self.0.clone(), tracing::Span::current());
        let (caller, _waiting) = tokio::sync::oneshot::channel::<()>();
        let compile = move || span.in_scope(|| shared.module(&unpack(bytes)?, || !caller.is_closed()));
        tokio::task::spawn_blocking(compile).await.map_err(LoadError::runtime)?
    }

    /// Like [`compile`](Self::compile), and keeps the bytes in the cache for [`recall`](Self::recall) if they compile.
    pub async fn compile_and_keep(&self, label: String, bytes: Vec<u8>) -> Result<Module, LoadError> {
        let module = self.compile(bytes.clone()).await?;
        let shared = self.0.clone();
        let keep = move || shared.disk.as_ref().map_or(Ok(()), |disk| disk.store_module(&label, &bytes));
        if let Err(error) = tokio::task::spawn_blocking(keep).await.map_err(LoadError::runtime)? {
            tracing::warn!(digest = module.digest(), %error, "could not cache a driver module");
        }
        Ok(module)
    }

    /// The module that was kept under `label`, if the cache still has it.
    pub async fn recall(&self, label: String) -> Option<Module> {
        let shared = self.0.clone();
        let bytes =
            tokio::task::spawn_blocking(move || shared.disk.as_ref()?.load_module(&label).ok()).await.ok()??;
        self.compile(bytes).await.ok()
    }
}

impl Shared {
    fn module(&self, wasm: &[u8], is_wanted: impl Fn() -> bool) -> Result<Module, LoadError> {
        let digest = format!("sha256:{}", hex::encode(Sha256::digest(wasm)));
        let slot = {
            let mut slots = self.slots.lock();
            slots.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.lock().strong_count() > 0);
            slots.entry(digest.clone()).or_default().clone()
        };
        let mut slot = slot.lock();
        if let Some(compiled) = slot.upgrade() {
            return Ok(Module(compiled));
        }
        let component = self.component(&digest, wasm, is_wanted)?;
        let compiled = Arc::new(Compiled::link(&self.linker, &component, self.ticker.clone(), digest, wasm.len())?);
        *slot = Arc::downgrade(&compiled);
        Ok(Module(compiled))
    }

    fn component(&self, digest: &str, wasm: &[u8], is_wanted: impl Fn() -> bool) -> Result<Component, LoadError> {
        if let Some(component) = self.disk.as_ref().and_then(|disk| disk.load_code(digest).ok()) {
            return Ok(component);
        }
        let turn = self.compiler.turn(wasm.len());
        // A compile cannot be stopped, and one that an edit has overtaken would hold up its successor.
        if !is_wanted() {
            return Err(LoadError::runtime("the module is no longer wanted"));
        }
        if let Some(disk) = &self.disk {
            // An engine keeps its compiler's scratch memory for as long as it lives, so this one lives briefly.
            let compiler = wasmtime::Engine::new(&config()).map_err(LoadError::runtime)?;
            let code = turn.compile(digest, move || compiler.precompile_component(wasm))?;
            match disk.store_code(digest, &code).and_then(|()| disk.load_code(digest)) {
                Ok(component) => return Ok(component),
                Err(error) => tracing::warn!(digest, error = format!("{error:#}"), "could not cache a compiled driver"),
            }
        }
        turn.compile(digest, || Component::from_binary(&self.engine, wasm))
    }
}

fn config() -> wasmtime::Config {
    let mut config = wasmtime::Config::new();
    config.epoch_interruption(true).wasm_backtrace_max_frames(None).generate_address_map(false);
    config
}

/// Unzips if need be, and refuses whatever is plainly not a component, precompiled code included.
pub fn unpack(mut bytes: Vec<u8>) -> Result<Vec<u8>, LoadError> {
    if bytes.starts_with(&[0x1f, 0x8b]) {
        let mut unzipped = Vec::new();
        let mut reader = MultiGzDecoder::new(bytes.as_slice()).take(MAX_MODULE_SIZE as u64 + 1);
        reader.read_to_end(&mut unzipped).map_err(|error| LoadError::BadGzip(error.to_string()))?;
        bytes = unzipped;
    }
    let what = match bytes.as_slice() {
        large if large.len() > MAX_MODULE_SIZE => return Err(LoadError::TooLarge),
        [0, b'a', b's', b'm', _, _, 0, 0, ..] => return Err(LoadError::CoreModule),
        [0, b'a', b's', b'm', ..] => return Ok(bytes),
        [] => "it is empty".to_owned(),
        [0x7f, b'E', b'L', b'F', ..] => "it is native or precompiled code, which is never accepted".to_owned(),
        [b'A', b'G', b'F', b'z', ..] | [b'H', b'4', b's', b'I', ..] => "it is still encoded as base64".to_owned(),
        other => format!("it starts with \"{}\"", other[..other.len().min(8)].escape_ascii()),
    };
    Err(LoadError::NotAComponent(what))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::{Compression, write::GzEncoder};

    use super::*;

    const EMPTY_COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    /// A turn that is held stands for a compile that never ends.
    #[test]
    fn a_slow_compile_holds_up_no_small_module_and_none_holds_up_a_cached_one() {
        let cache = tempfile::tempdir().unwrap();
        let engine = Engine::new(Some(cache.path())).unwrap();
        let loads = |is_wanted: bool| {
            let (shared, (done, result)) = (engine.0.clone(), std::sync::mpsc::channel());
            std::thread::spawn(move || done.send(shared.component("empty", EMPTY_COMPONENT, || is_wanted).is_ok()));
            result.recv_timeout(std::time::Duration::from_secs(120)).unwrap()
        };
        let _slow = engine.0.compiler.turn(crate::compiler::LARGE);
        assert!(!loads(false));
        assert!(loads(true));
        let _second = engine.0.compiler.turn(1);
        assert!(loads(true));
    }

    #[tokio::test]
    async fn what_is_not_a_driver_is_refused_with_its_cause() {
        let engine = Engine::new(None).unwrap();
        let precompiled = engine.0.engine.precompile_component(EMPTY_COMPONENT).unwrap();
        let cases: [(Vec<u8>, &str); 10] = [
            (vec![], "it is empty"),
            (b"<html>\x1b[2J".to_vec(), r#"it starts with "<html>\x1b[""#),
            (b"AGFzbQ0AAQA=".to_vec(), "still encoded as base64"),
            (precompiled, "precompiled code, which is never accepted"),
            (b"\0asm\x01\0\0\0".to_vec(), "core WebAssembly module"),
            ([EMPTY_COMPONENT, b"\x01\x7f"].concat(), "not a valid WebAssembly component"),
            (EMPTY_COMPONENT.to_vec(), "(it exports: nothing)"),
            (gzip(EMPTY_COMPONENT), "(it exports: nothing)"),
            (gzip(EMPTY_COMPONENT)[..14].to_vec(), "cannot be unzipped"),
            (gzip(&vec![0; 1 << 20]).repeat(65), "larger than 64Mi"),
        ];
        for (bytes, expected) in cases {
            let error = engine.compile(bytes).await.unwrap_err().to_string();
            assert!(error.contains(expected), "{error:?} lacks {expected:?}");
        }
    }
}
