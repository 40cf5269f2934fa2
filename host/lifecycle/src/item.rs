//! An object together with its key.

use std::{ops::Deref, sync::Arc};

use bucketwright_api::{Key, Kind, Meta, Object};

/// An object with its key. It dereferences to the object's metadata.
#[derive(Clone, Debug)]
pub struct Item {
    pub key: Key,
    pub object: Arc<Object>,
}

impl Item {
    pub fn new(kind: Kind, object: Object) -> Self {
        Self { key: Key::new(kind, &object.meta.namespace, &object.meta.name), object: Arc::new(object) }
    }
}

impl Deref for Item {
    type Target = Meta;

    fn deref(&self) -> &Meta {
        &self.object.meta
    }
}
