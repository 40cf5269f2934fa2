use std::{env, error::Error, fs, path::Path};

const CLEAN_START: &str = "src/driver/build/python/clean_start.wat";

fn main() -> Result<(), Box<dyn Error>> {
    // The compiler notices when an embedded file changes, but not when one is added.
    println!("cargo::rerun-if-changed=templates");
    println!("cargo::rerun-if-changed={CLEAN_START}");
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("clean_start.wasm"), wat::parse_file(CLEAN_START)?)?)
}
