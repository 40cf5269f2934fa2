//! Building a project in Go. The compiler makes a core module for WASI preview 1, which is then wrapped as a component.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use super::Tool;

const GO: Tool = Tool { name: "go", remedy: "install Go 1.26 or later" };
const SDK: &str = "bucketwright.io/sdk";

pub(super) fn build(project: &Path, scratch: &Path, debug: bool) -> Result<Vec<u8>> {
    let go = || {
        let mut go = GO.in_folder(project);
        go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]).env_remove("GOWASM");
        go
    };
    let core = scratch.join("core.wasm");
    let linker = if debug { "-ldflags=-w -buildid=" } else { "-ldflags=-s -w -buildid=" };
    GO.read(go().args(["build", "-trimpath", "-buildvcs=false", "-buildmode=c-shared", linker, "-o"]).arg(&core))?;
    // The SDK brings the interface that it was written for.
    let sdk = GO.read(go().args(["list", "-m", "-f", "{{.Dir}}", SDK]))?;
    component(fs::read(core)?, &Path::new(&sdk).join("wit"))
}

fn component(mut core: Vec<u8>, wit: &Path) -> Result<Vec<u8>> {
    let mut resolve = Resolve::default();
    let (package, _) = resolve.push_dir(wit).with_context(|| format!("cannot read the SDK's {}", wit.display()))?;
    let world = resolve.select_world(&[package], None)?;
    // The world has every optional export, and a driver only those whose packages it imports.
    let exported = exported_interfaces(&core)?;
    let mut exports = std::mem::take(&mut resolve.worlds[world].exports);
    exports.retain(|key, _| exported.contains(&resolve.name_world_key(key)));
    ensure!(
        !exports.is_empty(),
        "the program is no driver; its package main must call provisioner.Register in an init function"
    );
    resolve.worlds[world].exports = exports;
    embed_component_metadata(&mut core, &resolve, world, StringEncoding::UTF8)?;
    ComponentEncoder::default()
        .module(&core)?
        .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
        .encode()
        .context("cannot make a component of what Go built")
}

/// A core module exports each function as `INTERFACE#FUNCTION`.
fn exported_interfaces(core: &[u8]) -> Result<Vec<String>> {
    let mut interfaces = Vec::new();
    for payload in Parser::new(0).parse_all(core) {
        let Payload::ExportSection(exports) = payload? else { continue };
        for export in exports {
            interfaces.extend(export?.name.split_once('#').map(|(interface, _)| interface.to_owned()));
        }
    }
    Ok(interfaces)
}
