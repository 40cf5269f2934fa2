//! What upstream COSI v1alpha1 and lib-bucket-provisioner leave behind for one claim that is in use.

use base64::{Engine, prelude::BASE64_STANDARD};
use bucketwright_api::{Api, Key, Kind, cosi_v1alpha1 as v1, obc, record::Mode};
use serde_json::{Value, json};

use crate::{
    manifests::{self, Target},
    plan::{CLAIM_NAMES, CLASS_NAMES, DRIVER, NAMESPACES},
    store::{Operation, Reply},
    world::{Actor, World},
};

const NAMESPACE: &str = NAMESPACES[0];
const CLAIM: &str = CLAIM_NAMES[0];
const CLASS: &str = CLASS_NAMES[0];

impl World {
    pub fn leave_upstream_objects(&mut self) {
        self.saw("upstream's objects");
        let api = self.plan.api;
        let claim_key = self.plan.claim_key(NAMESPACE, CLAIM);
        let claim = self.create(&claim_key, &manifests::claim(api, CLASS)).expect("the cluster is new");
        let name = format!("bucket-{}", claim.uid);
        self.store.add_bucket(&name, None, 3);
        let reference = json!({"namespace": NAMESPACE, "name": CLAIM, "uid": claim.uid});
        let policy = manifests::policy(self.plan.class(CLASS).deletes);
        if api == Api::Obc {
            self.leave_obc(&claim_key, &claim.uid, &name, &reference, policy);
        } else {
            self.leave_cosi(&claim_key, &name, &reference, policy);
        }
    }

    fn leave_cosi(&mut self, claim: &Key, name: &str, reference: &Value, policy: &str) {
        let api = self.plan.api;
        let spec =
            json!({"driverName": DRIVER, "bucketClassName": CLASS, "bucketClaim": reference, "deletionPolicy": policy});
        let bucket = Key::global(Kind::Bucket(api), name);
        self.create(&bucket, &json!({"spec": spec}));
        let finalizers = [v1::BUCKET_FINALIZER, v1::BUCKET_ACCESS_FINALIZER];
        self.finish(&bucket, &finalizers, json!({"bucketReady": true, "bucketID": name}));
        self.finish(claim, &[v1::CLAIM_FINALIZER], json!({"bucketReady": true, "bucketName": name}));

        let key = Key::new(api.access(), NAMESPACE, "app");
        let target = Target { claim: CLAIM, secret: "app".into(), mode: Mode::ReadWrite };
        let access = self.create(&key, &manifests::access(api, CLASS, &[target])).expect("the cluster is new");
        let account = format!("ba-{}", access.uid);
        let keys = json!({"accessKeyID": self.upstream_key(&account, &access.uid, name), "accessSecretKey": "secret"});
        let info = json!({"metadata": {"name": format!("bc-{}", access.uid)}, "spec": {"secretS3": keys}});
        let data = json!({"BucketInfo": BASE64_STANDARD.encode(info.to_string())});
        let secret = json!({"metadata": {"finalizers": [v1::SECRET_FINALIZER]}, "data": data});
        self.create(&Key::new(Kind::Secret, NAMESPACE, "app"), &secret);
        self.finish(&key, &[v1::ACCESS_FINALIZER], json!({"accessGranted": true, "accountID": account}));
    }

    fn leave_obc(&mut self, claim: &Key, uid: &str, name: &str, reference: &Value, policy: &str) {
        let bucket = Key::global(Kind::Bucket(Api::Obc), &format!("obc-{NAMESPACE}-{CLAIM}"));
        let spec = json!({
            "storageClassName": CLASS,
            "reclaimPolicy": policy,
            "claimRef": reference,
            "endpoint": {"bucketName": name},
            "additionalState": {"cephUser": "ceph-user"},
        });
        self.create(&bucket, &json!({"spec": spec}));
        self.finish(&bucket, &[obc::FINALIZER], json!({"phase": "Bound"}));
        self.patch(claim, &json!({"spec": {"bucketName": name, "objectBucketName": bucket.name()}}));
        self.finish(claim, &[obc::FINALIZER], json!({"phase": "Bound"}));

        let key = BASE64_STANDARD.encode(self.upstream_key("ceph-user", uid, name));
        let secret = json!({"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": BASE64_STANDARD.encode("secret")});
        for (kind, data) in [(Kind::Secret, secret), (Kind::ConfigMap, json!({"BUCKET_NAME": name}))] {
            let metadata = json!({"finalizers": [obc::FINALIZER], "ownerReferences": [{"uid": uid}]});
            self.create(&Key::new(kind, NAMESPACE, CLAIM), &json!({"metadata": metadata, "data": data}));
        }
    }

    fn upstream_key(&mut self, account: &str, access_uid: &str, bucket: &str) -> String {
        self.store.apply(
            &Operation::PutAccount(vec![(bucket.into(), Mode::ReadWrite)], Vec::new()),
            account,
            access_uid,
            0,
        );
        let keys_expire = std::mem::take(&mut self.store.keys_expire);
        let Reply::Key(key) = self.store.apply(&Operation::AddKey, account, access_uid, 0) else { unreachable!() };
        self.store.keys_expire = keys_expire;
        key.id
    }

    fn finish(&mut self, key: &Key, finalizers: &[&str], status: Value) {
        self.patch(key, &json!({"metadata": {"finalizers": finalizers}}));
        self.cluster.patch_status(key, &json!({"status": status})).expect("it was just made");
        self.publish_changes(Actor::User);
    }
}
