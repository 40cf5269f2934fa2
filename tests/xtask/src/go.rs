//! Checks and tests of the code in Go.

use std::{env, fs, process::Command};

use anyhow::{Result, ensure};

use crate::{
    shell::{Folders, Run, step},
    tools::Group,
};

const SDK: &str = "plugins/sdk-go";
const TEMPLATE: &str = "host/cli/templates/go";
const MISHAPS: &str = "tests/e2e/fixtures/go-mishaps";
const EXAMPLE: &str = "plugins/examples/minio-go";

fn tool(folders: &Folders, name: &str, module: &str) -> Result<Command> {
    let bin = Group::Go.install(folders)?;
    let mut command = Command::new(bin.join(name));
    // staticcheck runs the go that it finds.
    let path = env::join_paths([bin].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap_or_default())))?;
    command.current_dir(folders.checkout.join(module)).env("PATH", path).env_remove("GOROOT");
    // As `driver build` compiles, so that both share Go's cache.
    command.env("GOFLAGS", "-trimpath -buildvcs=false");
    Ok(command)
}

pub fn lint(folders: &Folders) -> Result<()> {
    step("Checking Go");
    let unformatted = tool(folders, "gofmt", ".")?.args(["-l", "."]).read()?;
    ensure!(unformatted.is_empty(), "run gofmt on:\n{unformatted}");
    // These files make sense only in a project from the template.
    let mishaps = tempfile::tempdir()?;
    let (from, into) = (folders.checkout.join(MISHAPS), mishaps.path());
    Command::new("cp").arg("-rLT").arg(folders.checkout.join(TEMPLATE)).arg(into).run()?;
    fs::copy(from.join("mishaps.go"), into.join("mishaps.go"))?;
    fs::copy(from.join("arena_wasip1.go"), into.join("sdk/internal/abi/arena_wasip1.go"))?;
    for module in [SDK, TEMPLATE, EXAMPLE, &into.to_string_lossy(), &into.join("sdk/internal/abi").to_string_lossy()] {
        // Every file is compiled for this target, and some for no other.
        let target = [("GOOS", "wasip1"), ("GOARCH", "wasm")];
        tool(folders, "go", module)?.envs(target).args(["vet", "./..."]).run()?;
        tool(folders, "staticcheck", module)?.envs(target).arg("./...").run()?;
    }
    Ok(())
}

pub fn test(folders: &Folders) -> Result<()> {
    tool(folders, "go", SDK)?.args(["test", "./..."]).run()
}
