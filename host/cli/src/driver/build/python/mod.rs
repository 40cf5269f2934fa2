//! Building a project in Python.
//!
//! componentize-py starts an interpreter, imports the driver, and saves the interpreter's memory. That memory would hold
//! random numbers, times and the order of files on the disk. The two files beside this one keep those out of it.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::{MODULE, Tool};

const COMPONENTIZE: Tool = Tool { name: "componentize-py", remedy: "pip install componentize-py==0.25.1" };
/// `clean_start.wat` knows where things are in the memory of this version.
const KNOWN_VERSION: &str = "componentize-py 0.25.1";
const CLEAN_START: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/clean_start.wasm"));

pub(super) fn build(project: &Path, scratch: &Path) -> Result<Vec<u8>> {
    let mut command = COMPONENTIZE.in_folder(project);
    command.args(["--wit-path=wit", "--world=project", "componentize"]);
    let version = COMPONENTIZE.read(COMPONENTIZE.in_folder(project).arg("--version"))?;
    if version == KNOWN_VERSION {
        fs::write(scratch.join("clean_start.abi3.so"), CLEAN_START)?;
        fs::write(scratch.join("clean_import.py"), include_str!("clean_import.py"))?;
        // As the first path, it is the interpreter's folder /0.
        command.arg("--python-path").arg(scratch);
    } else {
        eprintln!("With {version}, each build gives other bytes. For the same ones: {}", COMPONENTIZE.remedy);
    }
    let module = scratch.join(MODULE);
    COMPONENTIZE.read(command.args(["--python-path=src", "app", "--output"]).arg(&module))?;
    Ok(fs::read(module)?)
}
