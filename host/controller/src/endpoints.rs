//! `/healthz`, `/readyz` and `/metrics`.

use axum::{
    Router,
    extract::{RawQuery, State},
    response::IntoResponse,
    routing::get,
};
use http::{StatusCode, header::CONTENT_TYPE};
use tokio::net::TcpListener;

use crate::Context;

pub(crate) async fn serve(context: Context, listener: TcpListener) {
    let routes = Router::new()
        .route("/healthz", get(async |State(context): State<Context>| verdict(context.health.liveness())))
        .route("/readyz", get(async |State(context): State<Context>| verdict(context.health.readiness())))
        .route("/metrics", get(metrics));
    if let Err(error) = axum::serve(listener, routes.with_state(context)).await {
        tracing::error!("the HTTP server stopped: {error}");
    }
}

fn verdict(result: Result<(), String>) -> (StatusCode, String) {
    result.map_or_else(|why| (StatusCode::SERVICE_UNAVAILABLE, why + "\n"), |()| (StatusCode::OK, "ok\n".to_owned()))
}

async fn metrics(State(context): State<Context>, RawQuery(query): RawQuery) -> Result<impl IntoResponse, StatusCode> {
    let per_object = !query.unwrap_or_default().split('&').any(|pair| pair == "per-object=false");
    let text = context.metrics.scrape(&context.cache, per_object).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
