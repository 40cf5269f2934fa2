//! A MinIO server.

use std::{fs, io::ErrorKind, net::Ipv4Addr};

use anyhow::Result;
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::{Ca, Port, Process, S3, command, fetch, scratch};

/// Any 32 bytes, in base64.
const KMS_SECRET: &str = "YnVja2V0d3JpZ2h0LXRlc3Qta2V5LTMyLWJ5dGVzISE=";

pub struct Minio {
    pub process: Process,
    /// Such as `http://127.0.0.1:12345`.
    pub endpoint: String,
    folder: TempDir,
    _port: Port,
}

impl Minio {
    pub const ACCESS_KEY_ID: &str = "minio-admin";
    pub const SECRET_ACCESS_KEY: &str = "minio-admin-secret";
    /// The only key of its KMS.
    pub const KMS_KEY: &str = "test-key";

    pub async fn start() -> Result<Self> {
        Self::start_with(&[]).await
    }

    /// With further variables in its environment.
    pub async fn start_with(variables: &[(&str, &str)]) -> Result<Self> {
        Self::launch(scratch()?, "http", Ipv4Addr::LOCALHOST, Port::reserve()?, variables).await
    }

    /// On another address of `lo`.
    pub(crate) async fn start_at(ip: Ipv4Addr, port: Port) -> Result<Self> {
        Self::launch(scratch()?, "http", ip, port, &[]).await
    }

    /// Serves HTTPS, with a certificate from [`Ca::shared`].
    pub async fn start_tls() -> Result<Self> {
        let (folder, identity) = (scratch()?, Ca::shared()?.issue()?);
        fs::write(folder.path().join("public.crt"), identity.certificate)?;
        fs::write(folder.path().join("private.key"), identity.key)?;
        Self::launch(folder, "https", Ipv4Addr::LOCALHOST, Port::reserve()?, &[]).await
    }

    /// One server for all tests of this process.
    pub async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<Minio> = OnceCell::const_new();
        SHARED.get_or_try_init(Self::start).await
    }

    async fn launch(
        folder: TempDir,
        scheme: &str,
        ip: Ipv4Addr,
        port: Port,
        variables: &[(&str, &str)],
    ) -> Result<Self> {
        let address = format!("{ip}:{port}");
        let process = Process::spawn(
            command("minio")?
                .current_dir(&folder)
                .args(["server", "data", "--quiet", "--address", &address, "--certs-dir"])
                .arg(folder.path())
                .envs([("MINIO_ROOT_USER", Self::ACCESS_KEY_ID), ("MINIO_ROOT_PASSWORD", Self::SECRET_ACCESS_KEY)])
                .envs(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")))
                .env("MINIO_KMS_SECRET_KEY", format!("{}:{KMS_SECRET}", Self::KMS_KEY))
                .envs(variables.iter().copied()),
        )?;
        let minio = Self { process, endpoint: format!("{scheme}://{address}"), folder, _port: port };
        let health = format!("{}/minio/health/cluster", minio.endpoint);
        minio.process.wait_until(|| async { fetch(&health).await.and(minio.buckets().await) }).await?;
        Ok(minio)
    }

    /// A client with the root key.
    pub fn admin(&self) -> S3 {
        S3::new(&self.endpoint, "us-east-1", Self::ACCESS_KEY_ID, Self::SECRET_ACCESS_KEY)
    }

    pub async fn buckets(&self) -> Result<Vec<String>> {
        self.admin().buckets().await
    }

    /// The access key ids of all users but root.
    pub fn users(&self) -> Result<Vec<String>> {
        self.iam_entries("users", "identity.json")
    }

    /// The names of all policies that aren't built in.
    pub fn policies(&self) -> Result<Vec<String>> {
        self.iam_entries("policies", "policy.json")
    }

    /// Read from disk, which shares no code with the driver under test; the admin API encrypts its list of users.
    fn iam_entries(&self, kind: &str, file: &str) -> Result<Vec<String>> {
        let entries = match fs::read_dir(self.folder.path().join("data/.minio.sys/config/iam").join(kind)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?.collect::<Result<Vec<_>, _>>()?,
        };
        let stored = entries.iter().filter(|entry| entry.path().join(file).exists());
        let mut names: Vec<_> = stored.map(|entry| entry.file_name().display().to_string()).collect();
        names.sort();
        Ok(names)
    }
}
