//! `bucketwright crds`.

use anyhow::{Result, ensure};
use bucketwright_api::{Api, crd};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Also print the CRDs of this API. Leave it out where another project has installed them
    #[arg(long = "api", value_name = "API", value_delimiter = ',', value_parser = api_parser())]
    apis: Vec<Api>,
}

fn api_parser() -> impl TypedValueParser<Value = Api> {
    let named = |name: String| Api::ALL.into_iter().find(|api| api.name() == name).ok_or("unknown API");
    PossibleValuesParser::new(Api::ALL.map(Api::name)).try_map(named)
}

pub(crate) fn run(Args { apis }: &Args) -> Result<()> {
    ensure!(
        !(apis.contains(&Api::CosiV1alpha1) && apis.contains(&Api::CosiV1alpha2)),
        "the two COSI versions have the same CRD names, so a cluster can have only one; pass one of them"
    );
    let chosen = Api::ALL.into_iter().filter(|api| apis.contains(api));
    for definition in crd::own().into_iter().chain(chosen.flat_map(crd::of)) {
        terminal::line(format_args!("---\n{}", serde_saphyr::to_string(&definition)?.trim_end()))?;
    }
    Ok(())
}
