//! Every page and action has a twin under `/api`, which speaks JSON.

use std::sync::Arc;

use anyhow::Result;
use askama::Template;
use axum::extract::{FromRequest, Path, Query, Request, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Form, Json, Router, middleware};
use serde::Deserialize;
use serde_json::json;
use wavelock_engine::{Refusal, refuse_as};

use crate::pages::{Gate, History, Inbox, Page, RunPage, StepPage};
use crate::{Site, actions, artifact, diff, door};

/// All that a request can say, in its path, its query or its body.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Asked {
    #[serde(skip)]
    pub(crate) run: String,
    pub(crate) step: Option<String>,
    pub(crate) visit: Option<u32>,
    pub(crate) attempt: Option<u32>,
    pub(crate) q: String,
    pub(crate) pipeline: String,
    pub(crate) status: String,
    pub(crate) page: usize,
    pub(crate) from: String,
    pub(crate) to: Option<String>,
    pub(crate) digest: String,
    pub(crate) answer: String,
    pub(crate) choice: Option<String>,
    pub(crate) note: String,
    pub(crate) budget: String,
    pub(crate) id: String,
}

#[derive(Template)]
#[template(path = "frame.html")]
struct Frame {
    title: String,
    section: &'static str,
    project: String,
    /// Where to ask whether the page is out of date, and the answer while it is not.
    pulse: Option<(String, String)>,
    body: String,
}

#[derive(Template)]
#[template(path = "trouble.html")]
struct Trouble<'a> {
    message: String,
    hint: &'a str,
    asked: Option<&'a Asked>,
}

type Route = MethodRouter<Arc<Site>>;

pub(crate) fn all(site: &Arc<Site>) -> Router {
    let twins = |prefix: &str| {
        let path = |rest: &str| format!("{prefix}/runs{rest}");
        Router::new()
            .route(&path(""), page::<History>())
            .route(&path("/{run}"), page::<RunPage>())
            .route(&path("/{run}/gate"), page::<Gate>())
            .route(&path("/{run}/step"), page::<StepPage>())
            .route(&path("/{run}/answer"), action(actions::answer))
            .route(&path("/{run}/resume"), action(actions::resume))
            .route(&path("/{run}/cancel"), action(actions::cancel))
    };
    let asset = |kind: &'static str, content: &'static str| {
        get(async move || ([(header::CONTENT_TYPE, kind)], content))
    };
    let pulse = |site: &Site, asked: &Asked| Ok(site.pulse(&asked.run)?.into());
    let missing = async |uri: Uri| {
        trouble(&refuse_as("not_found", "there is no such page", "start from the inbox"), is_api(&uri), None)
    };
    Router::new()
        .route("/", page::<Inbox>())
        .route("/api/inbox", page::<Inbox>())
        .route("/reply", action(actions::reply))
        .route("/api/reply", action(actions::reply))
        .route("/api/pulse", text(pulse))
        .route("/api/runs/{run}/pulse", text(pulse))
        .route("/api/runs/{run}/patch", text(diff::raw))
        .route("/api/runs/{run}/artifact", text(artifact::raw))
        .route("/assets/wave.css", asset("text/css", include_str!("../assets/wave.css")))
        .route("/assets/wave.js", asset("text/javascript", include_str!("../assets/wave.js")))
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("../assets/icon.svg")))
        .merge(twins(""))
        .merge(twins("/api"))
        .fallback(missing)
        .layer(middleware::from_fn_with_state(site.clone(), door::guard))
        .with_state(site.clone())
}

pub(crate) fn is_api(uri: &Uri) -> bool {
    uri.path().starts_with("/api/")
}

fn page<P: Page + 'static>() -> Route {
    get(|site, uri, run, request| {
        respond(site, uri, run, request, |site, asked, as_json| {
            // First, so that nothing that happens meanwhile is missed.
            let beat = site.pulse(&asked.run)?;
            let page = P::new(site, asked)?;
            if as_json {
                return Ok(Json(page).into_response());
            }
            let source =
                if asked.run.is_empty() { "/api".into() } else { format!("/api/runs/{}", asked.run) };
            let frame = Frame {
                title: page.title(),
                section: P::SECTION,
                project: site.engine.root().file_name().unwrap_or_default().to_string_lossy().into(),
                pulse: Some((source + "/pulse", beat)),
                body: page.render()?,
            };
            Ok(Html(frame.render()?).into_response())
        })
    })
}

fn text(read: fn(&Site, &Asked) -> Result<Vec<u8>>) -> Route {
    get(move |site, uri, run, request| {
        respond(site, uri, run, request, move |site, asked, _| {
            Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], read(site, asked)?).into_response())
        })
    })
}

/// `act` gives the run that it acted on, if any.
fn action(act: fn(&Site, &Asked) -> Result<Option<String>>) -> Route {
    post(move |site, uri, run, request| {
        respond(site, uri, run, request, move |site, asked, as_json| {
            let run = act(site, asked)?;
            Ok(match as_json {
                true => Json(json!({"run_id": run})).into_response(),
                false => Redirect::to(&run.map_or("/".into(), |run| format!("/runs/{run}"))).into_response(),
            })
        })
    })
}

/// Reads the request, and does the work on a thread that may block.
async fn respond(
    State(site): State<Arc<Site>>,
    uri: Uri,
    run: Option<Path<String>>,
    request: Request,
    work: impl FnOnce(&Site, &Asked, bool) -> Result<Response> + Send + 'static,
) -> Response {
    let as_json = is_api(&uri);
    let asked = match request.headers().contains_key(header::CONTENT_TYPE) && !request.method().is_safe() {
        true if as_json => Json::from_request(request, &()).await.map(|it| it.0).map_err(|it| it.body_text()),
        true => Form::from_request(request, &()).await.map(|it| it.0).map_err(|it| it.body_text()),
        false => Query::try_from_uri(&uri).map(|it| it.0).map_err(|it| it.body_text()),
    };
    let asked = match asked {
        Ok(asked) => Asked { run: run.map(|run| run.0).unwrap_or_default(), ..asked },
        Err(fault) => {
            return trouble(&refuse_as("invalid_args", fault, "correct the request"), as_json, None);
        }
    };
    let done = tokio::task::spawn_blocking(move || {
        work(&site, &asked, as_json).unwrap_or_else(|error| trouble(&error, as_json, Some(&asked)))
    });
    done.await.unwrap_or_else(|error| trouble(&error.into(), as_json, None))
}

pub(crate) fn trouble(error: &anyhow::Error, as_json: bool, asked: Option<&Asked>) -> Response {
    let (code, hint) =
        error.downcast_ref::<Refusal>().map_or(("internal_error", ""), |it| (it.code, &it.hint));
    let status = match code {
        "invalid_args" => StatusCode::BAD_REQUEST,
        "unauthorized" => StatusCode::UNAUTHORIZED,
        "forbidden" => StatusCode::FORBIDDEN,
        "not_found" | "run_not_found" => StatusCode::NOT_FOUND,
        "internal_error" | "state_db_error" => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::CONFLICT,
    };
    let message = format!("{error:#}");
    if as_json {
        return (status, Json(json!({"error": message, "code": code, "suggestion": hint}))).into_response();
    }
    let asked = asked.filter(|_| code != "run_not_found");
    let body = Trouble { message: message.clone(), hint, asked }.to_string();
    let frame = Frame { title: message, section: "", project: String::new(), pulse: None, body };
    (status, Html(frame.to_string())).into_response()
}
