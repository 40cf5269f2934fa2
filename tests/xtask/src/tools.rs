//! The programs that tests, lints and the demo run, installed into the cache folder in groups.

use std::{env, path::PathBuf, process::Command};

use anyhow::Result;
use clap::ValueEnum;

use crate::{
    conda,
    shell::{Folders, Run, fill_once, step},
};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Group {
    /// etcd, Kubernetes, Helm and MinIO: all that the demo needs
    Cluster,
    /// The CNI plugins, for the network of a node's pods
    Pods,
    /// Garage and SeaweedFS
    Stores,
    /// oras, cosign, crane, and the CA roots for the image
    Registry,
    /// restic and rclone
    Backup,
    /// shellcheck
    Shell,
    /// moto, componentize-py, ruff and mypy
    Python,
    /// Azurite
    Node,
    /// Go and staticcheck
    Go,
    /// Ceph 20, on Debian only
    Ceph,
}

#[derive(Default)]
struct Packages {
    conda: &'static [&'static str],
    pypi: &'static [&'static str],
    npm: &'static [&'static str],
    go: &'static [&'static str],
}

impl Group {
    fn packages(self) -> Packages {
        let conda = |conda| Packages { conda, ..Packages::default() };
        match self {
            Self::Cluster => conda(&[
                "etcd=3.4.16",
                "kubernetes-server=1.34.3",
                "kubernetes-client=1.34.3",
                "kubernetes-helm=4.2.0",
                "minio-server=2025.01.20.14.49.07",
            ]),
            Self::Pods => conda(&["cni-plugins=1.3.0"]),
            Self::Stores => conda(&["garage=2.2.0", "seaweedfs=4.18"]),
            Self::Registry => conda(&["oras=1.2.3", "cosign=3.0.4", "crane=0.21.6", "ca-certificates"]),
            Self::Backup => conda(&["restic=0.18.1", "rclone=1.73.3"]),
            Self::Shell => conda(&["shellcheck=0.11.0"]),
            Self::Python => Packages {
                pypi: &["moto[server]==5.2.7", "componentize-py==0.25.1", "ruff==0.17.8", "mypy==2.5.0"],
                ..conda(&["python=3.12", "pip"])
            },
            Self::Node => Packages { npm: &["azurite@3.35.0"], ..conda(&["nodejs=22"]) },
            Self::Go => Packages { go: &["honnef.co/go/tools/cmd/staticcheck@v0.8.2"], ..conda(&["go-nocgo=1.26.3"]) },
            Self::Ceph => Packages::default(),
        }
    }

    /// Installs the group unless it is there already, and returns the folder of its programs.
    pub fn install(self, folders: &Folders) -> Result<PathBuf> {
        let prefix = folders.cache.join("tools").join(format!("{self:?}").to_lowercase());
        let bin = prefix.join("bin");
        let packages = self.packages();
        let recipe = [packages.conda, packages.pypi, packages.npm, packages.go].concat().join(" ");
        fill_once(&prefix, &recipe, || {
            if matches!(self, Self::Ceph) {
                return crate::ceph::unpack(&prefix);
            }
            conda::install(folders, &prefix, packages.conda)?;
            if !packages.pypi.is_empty() {
                step(format_args!("Installing {} from PyPI", packages.pypi.join(", ")));
                let pip = ["-s", "-m", "pip", "install", "--quiet", "--no-compile", "--root-user-action=ignore"];
                Command::new(bin.join("python")).args(pip).args(packages.pypi).run()?;
            }
            if !packages.npm.is_empty() {
                step(format_args!("Installing {} from npm", packages.npm.join(", ")));
                let path = env::var_os("PATH").unwrap_or_default();
                Command::new(bin.join("npm"))
                    .env("PATH", env::join_paths([bin.clone()].into_iter().chain(env::split_paths(&path)))?)
                    .args(["install", "--global", "--ignore-scripts", "--no-audit", "--no-fund"])
                    .args(["--no-update-notifier", "--loglevel=error", "--prefix"])
                    .arg(&prefix)
                    .args(packages.npm)
                    .run()?;
            }
            for program in packages.go {
                step(format_args!("Building {program}"));
                Command::new(bin.join("go"))
                    .env_remove("GOROOT")
                    .env("GOBIN", &bin)
                    .args(["install", program])
                    .run()?;
            }
            Ok(())
        })?;
        Ok(bin)
    }
}

/// Installs the given groups, or all of them if none is given.
pub fn install(folders: &Folders, groups: &[Group]) -> Result<()> {
    let groups = if groups.is_empty() { Group::value_variants() } else { groups };
    groups.iter().try_for_each(|group| group.install(folders).map(drop))
}
