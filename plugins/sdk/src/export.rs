//! Joins the traits to the generated bindings.

use std::marker::PhantomData;

use crate::bindings::driver::bucketwright::driver::host;
use crate::bindings::driver::exports::bucketwright::driver::provisioner;
use crate::bindings::inventory::exports::bucketwright::driver::inventory;
use crate::bindings::settings::exports::bucketwright::driver::settings;
use crate::bindings::store::exports::bucketwright::driver::store;
use crate::bindings::usage::exports::bucketwright::driver::usage;
use crate::{
    Account, AccountPage, Amounts, Bucket, BucketInfo, BucketPage, Context, Credentials, Deletion, Description, Driver,
    Inspect, Inventory, Pairs, Presence, Report, Result, Setting, Settings, Usage, call, feature, log,
};

/// Exports a type as the component's driver, with the optional traits that it implements.
///
/// ```ignore
/// bucketwright_sdk::export!(MyStore);
/// bucketwright_sdk::export!(MyStore: Settings + Usage + Inspect + Inventory);
/// ```
#[macro_export]
macro_rules! export {
    ($driver:ty $(: $first:ident $(+ $more:ident)*)?) => {
        // The symbols' names are valid only in WebAssembly, and a driver's unit tests run natively.
        #[cfg(target_family = "wasm")]
        const _: () = {
            type Exported = $crate::export::Adapter<$driver>;
            $crate::bindings::driver::export_provisioner!(Exported with_types_in $crate::bindings::driver);
            $($crate::export_optional!($first Exported); $($crate::export_optional!($more Exported);)*)?
        };
        #[cfg(not(target_family = "wasm"))]
        const _: fn(&$crate::Context) -> $crate::Result<$driver> = <$driver as $crate::Driver>::new;
    };
}

/// One optional export of [`export!`].
#[doc(hidden)]
#[macro_export]
macro_rules! export_optional {
    (Settings $exported:ident) => {
        $crate::bindings::settings::export_settings!($exported with_types_in $crate::bindings::settings);
    };
    (Usage $exported:ident) => {
        $crate::bindings::usage::export_usage!($exported with_types_in $crate::bindings::usage);
    };
    (Inspect $exported:ident) => {
        $crate::bindings::store::export_store!($exported with_types_in $crate::bindings::store);
    };
    (Inventory $exported:ident) => {
        $crate::bindings::inventory::export_inventory!($exported with_types_in $crate::bindings::inventory);
    };
}

pub struct Adapter<D>(PhantomData<D>);

fn log_panics() {
    std::panic::set_hook(Box::new(|panic| log::error(panic)));
}

fn run<D: Driver, T>(context: &host::Context, work: impl FnOnce(&D) -> Result<T>) -> Result<T> {
    log_panics();
    call::run(&Context(context), work)
}

impl<D: Driver> provisioner::Guest for Adapter<D> {
    fn describe() -> Description {
        log_panics();
        D::describe()
    }

    fn check(context: &host::Context) -> Result<()> {
        run(context, D::check)
    }

    fn create_bucket(context: &host::Context, bucket: Bucket) -> Result<BucketInfo> {
        run(context, |driver: &D| driver.create_bucket(&bucket))
    }

    fn get_bucket(context: &host::Context, bucket: Bucket) -> Result<Presence> {
        run(context, |driver: &D| driver.get_bucket(&bucket))
    }

    fn delete_bucket(context: &host::Context, bucket: Bucket, purge: bool) -> Result<Deletion> {
        run(context, |driver: &D| driver.delete_bucket(&bucket, purge))
    }

    fn grant(context: &host::Context, account: Account) -> Result<Credentials> {
        run(context, |driver: &D| call::grant(driver, &account))
    }

    fn revoke(context: &host::Context, account: Account) -> Result<()> {
        run(context, |driver: &D| driver.revoke(&account))
    }
}

impl<D: Settings> settings::Guest for Adapter<D> {
    fn read(context: &host::Context, bucket: Bucket) -> Result<Pairs> {
        run(context, |driver: &D| {
            let typed = driver.read_settings(&bucket)?.into_iter().map(Setting::to_pair);
            Ok(typed.chain(driver.read_text_settings(&bucket)?).collect())
        })
    }

    fn write(context: &host::Context, bucket: Bucket, changes: Pairs) -> Result<()> {
        run(context, |driver: &D| {
            let (typed, declared) = (Setting::parse_all(&changes)?, D::describe().features);
            call::require_title(driver, &bucket)?;
            typed.into_iter().try_for_each(|setting| driver.write_setting(&bucket, setting))?;
            let is_declared = |key: &str| declared.iter().any(|declared| declared == feature::of_setting(key));
            let is_text = |(key, _): &(String, String)| is_declared(key) && Setting::parse(key, "").is_none();
            let texts: Pairs = changes.into_iter().filter(is_text).collect();
            if texts.is_empty() { Ok(()) } else { driver.write_text_settings(&bucket, &texts) }
        })
    }
}

impl<D: Usage> usage::Guest for Adapter<D> {
    fn measure(context: &host::Context, bucket: Bucket) -> Result<Amounts> {
        run(context, |driver: &D| driver.measure(&bucket))
    }
}

impl<D: Inspect> store::Guest for Adapter<D> {
    fn inspect(context: &host::Context) -> Result<Report> {
        run(context, D::inspect)
    }
}

impl<D: Inventory> inventory::Guest for Adapter<D> {
    fn list_buckets(context: &host::Context, cursor: Option<String>) -> Result<BucketPage> {
        run(context, |driver: &D| driver.list_buckets(cursor.as_deref()))
    }

    fn list_accounts(context: &host::Context, cursor: Option<String>) -> Result<AccountPage> {
        run(context, |driver: &D| driver.list_accounts(cursor.as_deref()))
    }

    fn has_account(context: &host::Context, account: Account) -> Result<bool> {
        run(context, |driver: &D| driver.has_account(&account))
    }
}
