use bucketwright_api::{
    names::option::ACCESS_MODE,
    record::Mode::{self, ReadOnly, ReadWrite, WriteOnly},
};

use super::*;
use crate::{adapter, decide::restriction::find_restriction};

/// The driver knows the parameter `acl`.
fn proposal(api: Api, patch: Value, is_inherited: bool) -> Option<Mode> {
    let required = json!({"driverName": "old", "authenticationType": "Key", "provisioner": "old"});
    let item = item(api.access_class(), "class", &merged(required, &patch));
    let class = adapter::of(api).class(&item).unwrap();
    find_restriction(&item, &class, |key| key == "acl", is_inherited).map(|it| it.proposed_mode())
}

#[test]
fn what_reads_like_a_restriction_is_one_as_a_parameter_or_an_annotation() {
    #[rustfmt::skip]
    let table = [
        ("accessPolicy",                   "readonly",         Some(ReadOnly)),
        ("cosi.linode.com/v1/permissions", "read_only",        Some(ReadOnly)),
        ("write",                          "false",            Some(ReadOnly)),
        ("read",                           "false",            Some(WriteOnly)),
        ("readOnly",                       "true",             Some(ReadOnly)),
        ("example.com/access-mode",        "ro",               Some(ReadOnly)),
        ("example.com/access-mode",        "rw",               Some(ReadWrite)),
        ("objectstorage.k8s.io/access",    "write-only",       Some(WriteOnly)),
        ("iamPolicy",                      "{\"Statement\":1}", Some(ReadOnly)),
        ("profile",                        "S3ReadOnly",       Some(ReadOnly)),
        ("tier",                           "gold",             None),
        ("placementPolicy",                "east",             None),
        ("accessKeySecretName",            "admin",            None),
    ];
    for api in [Api::CosiV1alpha1, Api::Obc] {
        for (key, value, expected) in table {
            assert_eq!(proposal(api, json!({"parameters": {key: value}}), false), expected, "{key}");
            assert_eq!(proposal(api, annotated(key, value), true), expected, "{key}");
            let settled = merged(json!({"parameters": {key: value}}), &annotated(ACCESS_MODE, "ReadOnly"));
            assert_eq!(proposal(api, settled, true), None, "{key}");
        }
    }
}

#[test]
fn for_an_inherited_key_every_parameter_that_nobody_explains_is_one() {
    for (patch, expected) in [
        (json!({"parameters": {"tier": "gold"}}), Some(ReadOnly)),
        (json!({"parameters": {"acl": "readonly"}}), None),
        (json!({"parameters": {"objectStoreName": "main", "region": "eu", "bucketName": "data"}}), None),
        (annotated("helm.sh/resource-policy", "keep"), None),
        (json!({"metadata": {"labels": {ACCESS_MODE: "WriteOnly"}}}), Some(WriteOnly)),
    ] {
        assert_eq!(proposal(Api::Obc, patch.clone(), true), expected, "{patch}");
    }
}
