//! The HTTP endpoints that the page calls. Each answer is computed on a thread that may block.

mod doubts;
mod entity;
mod history;
mod layouts;
mod list;
mod map;
mod rewind;
mod space;
mod status;

use std::sync::Arc;

use anyhow::Result;
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Query, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::{MethodRouter, get, post},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::world::World;

const MAX_REQUEST_SIZE: usize = 1 << 20;

/// A last limit, in bytes. Each answer caps its own lists and texts, but all of them could be full at once.
const MAX_REPLY_SIZE: usize = 32 << 20;

/// An error response: a status, and the cause as plain text.
struct Failure(StatusCode, String);

/// A response body: JSON, or the binary format of [`map::view`].
struct Reply {
    bytes: Vec<u8>,
    content_type: &'static str,
}

type Answer = Result<Reply, Failure>;

#[derive(Deserialize)]
struct Nothing {}

pub(super) fn routes(world: Arc<World>) -> Router {
    let set =
        |State(world): State<Arc<World>>, Json(edit)| answer(move || entity::set(&world, &edit));
    Router::new()
        .route("/status", reading(status::status))
        .route("/workers", reading(status::workers))
        .route("/areas", reading(map::areas))
        .route("/map", reading(map::view))
        .route("/entities", reading(list::entities))
        .route("/doubts", reading(doubts::doubts))
        .route("/choices", reading(list::choices))
        .route("/entity", reading(entity::entity))
        .route("/points", reading(history::points))
        .route("/past", reading(history::past))
        .route("/rewind", reading(rewind::preview))
        .route("/space", reading(space::space))
        .route("/layouts", reading(layouts::layouts))
        .route("/set", post(set))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_SIZE))
        .with_state(world)
}

fn reading<Q>(work: fn(&World, Q) -> Answer) -> MethodRouter<Arc<World>>
where
    Q: DeserializeOwned + Send + 'static,
{
    get(move |State(world): State<Arc<World>>, Query(query)| answer(move || work(&world, query)))
}

async fn answer(work: impl FnOnce() -> Answer + Send + 'static) -> Response {
    let failure = match tokio::task::spawn_blocking(work).await {
        Ok(Ok(Reply { bytes, content_type })) if bytes.len() <= MAX_REPLY_SIZE => {
            return ([(CONTENT_TYPE, content_type)], bytes).into_response();
        }
        Ok(Ok(_)) => Failure::internal("the answer would be over 32 MiB; narrow it down"),
        Ok(Err(failure)) => failure,
        Err(error) => Failure::internal(error),
    };
    (failure.0, failure.1).into_response()
}

fn json(value: &Value) -> Answer {
    Ok(Reply { bytes: value.to_string().into(), content_type: "application/json" })
}

impl Failure {
    fn asked_wrongly(cause: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, cause.to_string())
    }

    fn internal(cause: impl ToString) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, cause.to_string())
    }
}

/// The source could not be read.
impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}"))
    }
}

/// Returns up to `most` items, in descending order of `key`. The sort is stable.
fn greatest<T, K: Ord>(
    items: impl IntoIterator<Item = T>,
    most: usize,
    key: impl Fn(&T) -> K,
) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_by_key(|item| std::cmp::Reverse(key(item)));
    items.truncate(most);
    items
}
