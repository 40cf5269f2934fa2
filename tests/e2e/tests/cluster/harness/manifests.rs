//! What users apply, in each API's words. A claim, its access and its Secret all have the same name by default.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Api, Keys, World};

/// `base` with the maps of `patch` merged in. Unlike in a merge patch, a null is kept.
pub fn merged(mut base: Value, patch: Value) -> Value {
    match patch {
        Value::Object(fields) if base.is_object() => {
            for (key, value) in fields {
                base[&key] = merged(base[&key].take(), value);
            }
            base
        }
        other => other,
    }
}

/// A string field, or `""`.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

impl World {
    fn manifest(&self, kind: &str, name: &str, fields: Value) -> Value {
        merged(json!({"apiVersion": self.flavour.api_version(), "kind": kind, "metadata": {"name": name}}), fields)
    }

    /// A class of either kind. Version 1 has the fields at the top, and version 2 refuses empty parameters.
    fn cosi_class(&self, kind: &str, name: &str, mut fields: Value, parameters: Value) -> Value {
        fields["driverName"] = json!(self.name);
        if parameters != json!({}) {
            fields["parameters"] = parameters;
        }
        self.manifest(kind, name, if self.flavour.api == Api::CosiV1 { fields } else { json!({"spec": fields}) })
    }

    /// A BucketClass or StorageClass of this world's driver.
    pub fn class(&self, name: &str, policy: &str, parameters: Value) -> Value {
        if self.flavour.api != Api::Obc {
            return self.cosi_class("BucketClass", name, json!({"deletionPolicy": policy}), parameters);
        }
        json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name},
            "provisioner": self.name, "reclaimPolicy": policy, "parameters": parameters,
        })
    }

    /// For COSI only.
    pub fn access_class(&self, name: &str, parameters: Value) -> Value {
        self.cosi_class("BucketAccessClass", name, json!({"authenticationType": "Key"}), parameters)
    }

    /// Applies the default classes.
    pub async fn apply_classes(&self) -> Result<()> {
        self.app.apply(self.class(&self.name, "Delete", json!({}))).await?;
        if self.flavour.api != Api::Obc {
            self.app.apply(self.access_class(&self.name, json!({}))).await?;
        }
        Ok(())
    }

    /// Applies a further class, and returns its name.
    pub async fn add_class(&self, policy: &str, parameters: Value) -> Result<String> {
        let name = rig::unique(&self.name);
        self.app.apply(self.class(&name, policy, parameters)).await.map(|_| name)
    }

    pub fn claim(&self, name: &str, class: &str) -> Value {
        let spec = match self.flavour.api {
            Api::Obc => json!({"storageClassName": class, "generateBucketName": name}),
            _ => json!({"bucketClassName": class, "protocols": ["S3"]}),
        };
        self.manifest(self.flavour.claim_kind(), name, json!({"spec": spec}))
    }

    /// For COSI only.
    pub fn access(&self, name: &str, claim: &str, class: &str) -> Value {
        let target = match self.flavour.api {
            Api::CosiV1 => json!({"bucketClaimName": claim, "credentialsSecretName": name}),
            _ => {
                json!({"bucketClaims": [{"bucketClaimName": claim, "accessMode": "ReadWrite", "accessSecretName": name}]})
            }
        };
        let spec = merged(json!({"bucketAccessClassName": class, "protocol": "S3"}), target);
        self.manifest("BucketAccess", name, json!({"spec": spec}))
    }

    /// A COSI Bucket for the store's bucket `id`, set aside for the claim of this name.
    pub fn static_bucket(&self, name: &str, id: &str, policy: &str, claim: &str) -> Value {
        let claim = json!({"namespace": self.app.name, "name": claim});
        let spec =
            json!({"driverName": self.name, "existingBucketID": id, "deletionPolicy": policy, "protocols": ["S3"]});
        let rest = match self.flavour.api {
            Api::CosiV1 => json!({"bucketClassName": self.name, "bucketClaim": claim}),
            _ => json!({"bucketClaimRef": claim}),
        };
        self.manifest("Bucket", name, json!({"spec": merged(spec, rest)}))
    }

    /// A COSI claim on an existing Bucket.
    pub fn static_claim(&self, name: &str, bucket: &str) -> Value {
        self.manifest("BucketClaim", name, json!({"spec": {"existingBucketName": bucket, "protocols": ["S3"]}}))
    }

    /// Applies a claim of the default class and, in COSI, an access to it. Returns the claim.
    pub async fn request(&self, name: &str) -> Result<Value> {
        self.request_with(self.claim(name, &self.name)).await
    }

    /// [`Self::request`] with any claim.
    pub async fn request_with(&self, claim: Value) -> Result<Value> {
        let claim = self.app.apply(claim).await?.remove(0);
        if self.flavour.api != Api::Obc {
            let name = text(&claim["metadata"]["name"]);
            self.app.apply(self.access(name, name, &self.name)).await?;
        }
        Ok(claim)
    }

    /// [`Self::request`], then waits for the keys.
    pub async fn provision(&self, name: &str) -> Result<Keys> {
        self.provision_with(self.claim(name, &self.name)).await
    }

    /// [`Self::provision`] with any claim.
    pub async fn provision_with(&self, claim: Value) -> Result<Keys> {
        let claim = self.request_with(claim).await?;
        self.wait_keys(text(&claim["metadata"]["name"])).await
    }

    /// Asks for the deletion of the access, if there is one, and the claim.
    pub async fn delete(&self, name: &str) -> Result<()> {
        if self.flavour.api != Api::Obc {
            self.delete_if_present("BucketAccess", name).await?;
        }
        self.app.delete(self.flavour.claim_kind(), name).await
    }

    /// It does not look first, since the object could go between the look and the delete.
    pub async fn delete_if_present(&self, kind: &str, name: &str) -> Result<()> {
        let deleted = self.app.delete(kind, name).await;
        if deleted.is_err() && self.app.find(kind, name).await?.is_none() { Ok(()) } else { deleted }
    }

    /// [`Self::delete`], then waits until both have gone.
    pub async fn remove(&self, name: &str) -> Result<()> {
        self.delete(name).await?;
        self.wait_gone(name).await
    }

    pub async fn wait_gone(&self, name: &str) -> Result<()> {
        self.app.wait_gone(self.flavour.access_kind(), name).await?;
        self.app.wait_gone(self.flavour.claim_kind(), name).await
    }

    /// Takes an object away behind the host's back.
    pub async fn force_remove(&self, kind: &str, name: &str) -> Result<()> {
        self.app.delete(kind, name).await?;
        let stripped = self.app.patch(kind, name, json!({"metadata": {"finalizers": null}})).await;
        if self.app.find(kind, name).await?.is_some() { stripped.map(drop) } else { Ok(()) }
    }

    pub async fn annotate(&self, kind: &str, name: &str, key: &str, value: impl Into<Value>) -> Result<()> {
        self.app.patch(kind, name, json!({"metadata": {"annotations": {key: value.into()}}})).await.map(drop)
    }
}
