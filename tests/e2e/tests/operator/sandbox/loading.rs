use std::{fs, os::unix::fs::MetadataExt};

use anyhow::Result;
use bucketwright_driver::{Driver, Requester};
use bucketwright_sandbox::{Engine, Sandbox, Setup};

use super::{acting, bucket, component, create, sandbox};

fn running(module: &str) -> String {
    format!("(core module $module {module}) (core instance (instantiate $module))")
}

#[tokio::test]
async fn a_component_that_cannot_serve_is_refused_with_its_cause() -> Result<()> {
    let grow_table =
        "(table 1 funcref) (func $grow (loop (table.grow (ref.null func) (i32.const 1000)) (br 0))) (start $grow)";
    let engine = Engine::new(None)?;
    for (version, body, says) in [
        ("2.0.0", String::new(), "(it exports: bucketwright:driver/provisioner@2.0.0)"),
        ("0.9.0", String::new(), "provisioner@0.9.0"),
        ("1.0.0", String::new(), "types differ from those of bucketwright:driver@1.1.0"),
        ("1.0.0", r#"(import "acme:shell/run" (instance (export "run" (func))))"#.to_owned(), "acme:shell/run"),
        ("1.0.0", running(grow_table), "tables grew past the fixed limit"),
        // Each of these is under the limit.
        ("1.0.0", running("(memory 1500) (memory 1500)"), "limits.memory"),
    ] {
        let load = async { anyhow::Ok(engine.compile(component(version, &body)?).await?.describe().await?) };
        let error = load.await.unwrap_err().to_string();
        assert!(error.contains(says), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn optional_exports_are_probed_for() -> Result<()> {
    let driver = sandbox(acting("")).await?;
    assert!(!driver.description().exports_settings && !driver.description().exports_usage);
    assert_eq!(driver.measure_usage(&Requester::default(), &bucket()).await.unwrap_err().reason, "NotSupported");

    let minio = Engine::new(None)?.compile(fs::read(rig::driver_path("minio")?)?).await?;
    let description = minio.describe().await?;
    assert!(description.exports_settings && description.exports_usage);
    assert!(minio.imports().iter().any(|name| name.starts_with("wasi:http/outgoing-handler@0.2")));
    Ok(())
}

#[tokio::test]
async fn compiled_code_is_reused_from_disk_unless_it_is_damaged() -> Result<()> {
    let (cache, wasm) = (rig::scratch()?, fs::read(rig::driver_path("hostile")?)?);
    // Each run is a new engine, as after a restart. A file that is written again gets a new inode.
    let run = || async {
        let module = Engine::new(Some(cache.path()))?.compile(wasm.clone()).await?;
        create(&Sandbox::new(&module, Setup::default()).await?).await?;
        let file = fs::read_dir(cache.path().join("modules"))?.next().unwrap()?;
        assert!(
            fs::read_to_string("/proc/self/maps").map_or(true, |maps| maps.contains(file.path().to_str().unwrap()))
        );
        anyhow::Ok((file.path(), file.metadata()?.ino()))
    };
    let (path, first) = run().await?;
    assert_eq!(run().await?.1, first);

    let mut code = fs::read(&path)?;
    code[20_000..21_000].fill(0xcc);
    fs::write(&path, code)?;
    assert_ne!(run().await?.1, first);
    Ok(())
}

#[tokio::test]
async fn a_cache_that_cannot_be_used_stops_nothing() -> Result<()> {
    let not_a_folder = tempfile::NamedTempFile::new()?;
    let module = Engine::new(Some(not_a_folder.path()))?.compile(component("1.0.0", "")?).await?;
    assert_eq!(module.exports(), ["bucketwright:driver/provisioner@1.0.0"]);
    Ok(())
}
