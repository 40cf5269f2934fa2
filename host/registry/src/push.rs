//! Publishing a module in the CNCF's layout for WebAssembly artifacts.

use bytes::Bytes;
use futures::{StreamExt, stream};
use oci_client::{annotations::ORG_OPENCONTAINERS_IMAGE_TITLE, manifest::OCI_IMAGE_MEDIA_TYPE};
use reqwest::{
    Body, Client,
    header::{CONTENT_LENGTH, CONTENT_TYPE},
};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use wasmparser::{Parser, Payload};

use crate::{
    Error, Image, MAX_SIZE, Progress,
    image::digest_of,
    pull::{WASM_LAYER, unzip},
    session::{Session, location},
};

const WASM_CONFIG: &str = "application/vnd.wasm.config.v0+json";
const CHUNK: usize = 1 << 16;

impl Image {
    /// Uploads a component, raw or gzipped, and gives the manifest's digest. That depends on the component alone.
    pub async fn push(&self, wasm: Vec<u8>, progress: Progress<'_>) -> Result<String, Error> {
        if self.reference.digest().is_some() {
            return Err(Error::Reference("a push needs a tag, not a digest".to_owned()));
        }
        let wasm = Bytes::from(unzip(&wasm, MAX_SIZE)?.into_owned());
        let (wasm_digest, total) = (digest_of(&wasm), wasm.len() as u64);
        let config = json!({
            "architecture": "wasm",
            "component": interfaces(&wasm).ok_or(Error::NotAComponent)?,
            "created": "1970-01-01T00:00:00Z",
            "layerDigests": [wasm_digest],
            "os": "wasip2",
        })
        .to_string();
        let config_digest = digest_of(config.as_bytes());
        let manifest = json!({
            "config": {"digest": config_digest, "mediaType": WASM_CONFIG, "size": config.len()},
            "layers": [{
                "annotations": {ORG_OPENCONTAINERS_IMAGE_TITLE: "driver.wasm"},
                "digest": wasm_digest,
                "mediaType": WASM_LAYER,
                "size": total,
            }],
            "mediaType": OCI_IMAGE_MEDIA_TYPE,
            "schemaVersion": 2,
        })
        .to_string();

        let session = self.session_for_push().await?;
        upload(&session, wasm, &wasm_digest, progress).await?;
        upload(&session, config.into(), &config_digest, &|_, _| ()).await?;
        let url = session.url(&format!("manifests/{}", self.reference.tag().unwrap_or("latest")));
        let put = |http: &Client, url| http.put(url).header(CONTENT_TYPE, OCI_IMAGE_MEDIA_TYPE).body(manifest.clone());
        session.send(&url, put).await?;
        Ok(digest_of(manifest.as_bytes()))
    }
}

/// In one request: every registry takes a blob that way, and some take it no other way.
async fn upload(session: &Session, blob: Bytes, digest: &str, progress: Progress<'_>) -> Result<(), Error> {
    let begin = |http: &Client, url| http.post(url).header(CONTENT_LENGTH, 0);
    let url = location(&session.send(&session.url("blobs/uploads/"), begin).await?);
    let mut url = url.ok_or_else(|| Error::BadResponse("no place to upload to".to_owned()))?;
    url.query_pairs_mut().append_pair("digest", digest);

    // The body must own all that it uses, so progress comes back by a channel.
    let ((sent, mut offsets), total) = (mpsc::unbounded_channel(), blob.len() as u64);
    let put = |http: &Client, url| {
        let (blob, sent) = (blob.clone(), sent.clone());
        let chunks = stream::iter((0..blob.len()).step_by(CHUNK)).map(move |start| {
            let _ = sent.send(start as u64);
            Ok::<_, Error>(blob.slice(start..blob.len().min(start + CHUNK)))
        });
        let request = http.put(url).header(CONTENT_TYPE, "application/octet-stream").header(CONTENT_LENGTH, total);
        request.body(Body::wrap_stream(chunks))
    };
    let mut upload = std::pin::pin!(session.send(&url, put));
    loop {
        tokio::select! {
            biased;
            Some(offset) = offsets.recv() => progress(offset, total),
            uploaded = &mut upload => return uploaded.map(|_| progress(total, total)),
        }
    }
}

/// The names that a component imports and exports, leaving out those of the components nested in it.
fn interfaces(wasm: &[u8]) -> Option<Value> {
    let (mut imports, mut exports, mut depth) = (Vec::new(), Vec::new(), 0);
    for payload in Parser::new(0).parse_all(wasm) {
        match payload.ok()? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                imports.extend(section.into_iter().flatten().map(|import| import.name.name));
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                exports.extend(section.into_iter().flatten().map(|export| export.name.name));
            }
            _ => {}
        }
    }
    Parser::is_component(wasm).then(|| json!({"exports": exports, "imports": imports}))
}
