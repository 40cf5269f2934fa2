//! Assembles the container image, with no base image and no container engine.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    fs::{self, File},
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

use crate::{
    host,
    shell::{Folders, Run, step},
    tools::Group,
};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
const USER: u64 = 65532;
const BINARY: &str = "/usr/bin/bucketwright";
const CA_ROOTS: &str = "/etc/ssl/certs/ca-certificates.crt";
const CACHE: &str = "/var/cache";

#[derive(Args)]
pub struct Options {
    /// The image's name
    #[arg(long, default_value_t = default_tag())]
    tag: String,
    /// Push it under that name, with Docker's credentials, instead of writing an archive
    #[arg(long)]
    push: bool,
    /// Write the archive to this file, instead of dist/image.tar
    #[arg(long, value_name = "FILE", conflicts_with = "push")]
    output: Option<PathBuf>,
    /// Take `bucketwright` and `drivers/` from this folder, instead of running `dist`
    #[arg(long, value_name = "FOLDER")]
    from: Option<PathBuf>,
}

impl Options {
    /// An archive of what is in `from`, under the name that the chart has by default.
    pub fn archive(from: PathBuf, output: PathBuf) -> Self {
        Self { tag: default_tag(), push: false, output: Some(output), from: Some(from) }
    }
}

fn default_tag() -> String {
    format!("localhost/bucketwright:{VERSION}")
}

/// This machine's, as Kubernetes spells it.
pub fn architecture() -> Result<&'static str> {
    match env::consts::ARCH {
        "x86_64" => Ok("amd64"),
        "aarch64" => Ok("arm64"),
        other => bail!("the image can be built on x86_64 and aarch64, not on {other}"),
    }
}

/// The content of each file, by its absolute path.
type Layer = BTreeMap<PathBuf, Vec<u8>>;

pub fn run(folders: &Folders, options: Options) -> Result<()> {
    let architecture = architecture()?;
    let tools = Group::Registry.install(folders)?;
    let dist = options.from.map_or_else(|| host::dist(folders), Ok)?;

    step(format_args!("Assembling {}, for the chart's image.architecture={architecture}", options.tag));
    let binary = dist.join("bucketwright");
    // Mozilla's roots, because this machine's own bundle may hold private ones.
    let system = system_layer(&binary, &tools.with_file_name("ssl/cacert.pem"))?;
    let layers = [system, drivers_layer(&dist)?, Layer::from([(BINARY.into(), read(&binary)?)])];
    let layout = tempfile::tempdir()?;
    write_layout(layout.path(), &layers, architecture, &options.tag)?;

    if options.push {
        return Command::new(tools.join("crane")).arg("push").arg(layout.path()).arg(options.tag).run();
    }
    let tarball = options.output.unwrap_or_else(|| folders.checkout.join("dist/image.tar"));
    fs::create_dir_all(tarball.parent().unwrap_or(&tarball))?;
    let mut archive = tar::Builder::new(File::create(&tarball)?);
    archive.append_dir_all("", layout.path())?;
    archive.finish()?;
    step(format_args!("Wrote {}", tarball.display()));
    Ok(())
}

fn read(file: &Path) -> Result<Vec<u8>> {
    fs::read(file).with_context(|| format!("cannot read {}", file.display()))
}

/// The loader and libraries that the binary was linked against, and the few files that they look for.
fn system_layer(binary: &Path, ca_roots: &Path) -> Result<Layer> {
    let mut layer = Layer::from([
        (CA_ROOTS.into(), read(ca_roots)?),
        ("/etc/passwd".into(), format!("bucketwright:x:{USER}:{USER}::/nonexistent:/sbin/nologin\n").into()),
        ("/etc/group".into(), format!("bucketwright:x:{USER}:\n").into()),
        ("/etc/nsswitch.conf".into(), "hosts: files dns\n".into()),
    ]);
    let linked = Command::new("ldd").arg(binary).read()?;
    for library in linked.split_whitespace().map(Path::new).filter(|word| word.is_absolute()) {
        layer.insert(library.to_owned(), read(library)?);
        // Before 2.34, glibc loads these when it first resolves a name.
        let resolvers =
            ["libnss_dns.so.2", "libnss_files.so.2", "libresolv.so.2"].map(|name| library.with_file_name(name));
        for resolver in resolvers.into_iter().filter(|resolver| library.ends_with("libc.so.6") && resolver.exists()) {
            layer.insert(resolver.clone(), read(&resolver)?);
        }
    }
    Ok(layer)
}

/// The modules in `dist`.
pub fn drivers(dist: &Path) -> Result<Vec<PathBuf>> {
    let folder = dist.join("drivers");
    let entries = fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut modules = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    modules.retain(|file| file.extension().is_some_and(|extension| extension == "wasm"));
    ensure!(!modules.is_empty(), "{} holds no driver", folder.display());
    Ok(modules)
}

fn drivers_layer(dist: &Path) -> Result<Layer> {
    let entry =
        |module: PathBuf| Ok((Path::new("/drivers").join(module.file_name().unwrap_or_default()), read(&module)?));
    drivers(dist)?.into_iter().map(entry).collect()
}

/// Entries are sorted and carry no time, so the same files give the same digest.
fn write_tar(layer: &Layer, out: impl Write) -> Result<()> {
    let mut archive = tar::Builder::new(out);
    let paths = layer.keys().map(PathBuf::as_path).chain([Path::new(CACHE)]).flat_map(Path::ancestors);
    for path in paths.filter(|path| path.parent().is_some()).collect::<BTreeSet<_>>() {
        let (kind, content) =
            layer.get(path).map_or((EntryType::Directory, &[][..]), |file| (EntryType::Regular, file));
        let owner = if path == CACHE { USER } else { 0 };
        let mut header = Header::new_ustar();
        header.set_entry_type(kind);
        header.set_mode(if kind.is_dir() || content.starts_with(b"\x7fELF") { 0o755 } else { 0o644 });
        header.set_uid(owner);
        header.set_gid(owner);
        header.set_mtime(0);
        header.set_size(content.len().try_into()?);
        archive.append_data(&mut header, path.strip_prefix("/")?, content)?;
    }
    Ok(archive.into_inner()?.flush()?)
}

/// Writes an OCI image layout, along with the manifest that older versions of `docker load` need.
fn write_layout(layout: &Path, layers: &[Layer], architecture: &str, tag: &str) -> Result<()> {
    fs::create_dir_all(layout.join("blobs/sha256"))?;
    let digest = |content: &[u8]| format!("sha256:{}", hex::encode(Sha256::digest(content)));
    let blob_path = |blob: &Value| format!("blobs/{}", blob["digest"].as_str().unwrap_or_default().replace(':', "/"));
    let add_blob = |kind: &str, content: &[u8]| -> Result<Value> {
        let media_type = format!("application/vnd.oci.image.{kind}");
        let blob = json!({"mediaType": media_type, "digest": digest(content), "size": content.len()});
        fs::write(layout.join(blob_path(&blob)), content)?;
        Ok(blob)
    };

    let (mut unpacked, mut packed) = (Vec::new(), Vec::new());
    let (tar, gzipped) = (layout.join("layer"), layout.join("layer.gz"));
    for layer in layers {
        write_tar(layer, BufWriter::new(File::create(&tar)?))?;
        unpacked.push(digest(&read(&tar)?));
        // xtask is built without optimisation, so a gzip crate would take minutes.
        Command::new("gzip").arg("--no-name").arg(&tar).run()?;
        packed.push(add_blob("layer.v1.tar+gzip", &read(&gzipped)?)?);
        fs::remove_file(&gzipped)?;
    }

    let config = json!({
        "architecture": architecture,
        "os": "linux",
        "rootfs": {"type": "layers", "diff_ids": unpacked},
        "config": {
            "User": format!("{USER}:{USER}"),
            "Entrypoint": [BINARY],
            "Cmd": ["serve", "--driver-dir=/drivers", format!("--cache-dir={CACHE}/bucketwright")],
            "Env": ["PATH=/usr/bin", format!("SSL_CERT_FILE={CA_ROOTS}")],
            "Labels": {"org.opencontainers.image.title": "bucketwright", "org.opencontainers.image.version": VERSION},
        },
    });
    let config = add_blob("config.v1+json", config.to_string().as_bytes())?;
    let media_type = "application/vnd.oci.image.manifest.v1+json";
    let manifest = json!({"schemaVersion": 2, "mediaType": media_type, "config": config, "layers": packed});
    let mut manifest = add_blob("manifest.v1+json", manifest.to_string().as_bytes())?;
    manifest["annotations"] = json!({"io.containerd.image.name": tag, "org.opencontainers.image.ref.name": tag});
    let layer_paths: Vec<_> = packed.iter().map(blob_path).collect();
    for (name, content) in [
        ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
        ("index.json", json!({"schemaVersion": 2, "manifests": [manifest]})),
        ("manifest.json", json!([{"Config": blob_path(&config), "RepoTags": [tag], "Layers": layer_paths}])),
    ] {
        fs::write(layout.join(name), content.to_string())?;
    }
    Ok(())
}
