//! The OpenAPI document is true. The rig passes every answer of every test through [`check`].

use crate::rig::{App, impatient_saga};
use anyhow::{Context, Result, ensure};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::sync::LazyLock;

static DOCUMENT: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../console/openapi.json")).expect("it is JSON"));

/// Fails unless the document allows this answer and names each of its fields. Only an error may come from a route
/// that it lacks.
pub(crate) fn check(method: &Method, path: &str, status: StatusCode, body: &Value) -> Result<()> {
    let fits = |template: &str| {
        let (wanted, given) = (template.split('/'), path.trim_start_matches("/api/v1").split('/'));
        wanted.clone().count() == given.clone().count()
            && wanted.zip(given).all(|(it, part)| it == part || it.starts_with('{'))
    };
    let route = operations().find(|(its_method, template, _)| its_method == method && fits(template));
    let Some((_, _, operation)) = route else {
        ensure!(status.is_client_error(), "{method} {path} is not in the document");
        return conforms(body, &DOCUMENT["components"]["schemas"]["Error"]);
    };
    let responses = &operation["responses"];
    let response =
        responses.get(status.as_str()).or(responses.get("4XX").filter(|_| status.is_client_error()));
    let response =
        resolve(response.with_context(|| format!("{method} {path} gave an undocumented {status}: {body}"))?);
    conforms(body, &response["content"]["application/json"]["schema"])
        .with_context(|| format!("{method} {path} differs from the document: {body}"))
}

fn operations() -> impl Iterator<Item = (Method, &'static str, &'static Value)> {
    members(&DOCUMENT["paths"]).flat_map(|(path, item)| {
        members(item)
            .map(|(method, operation)| (method.to_uppercase().parse().expect("a method"), &**path, operation))
    })
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

fn resolve(node: &'static Value) -> &'static Value {
    node["$ref"]
        .as_str()
        .map_or(node, |path| DOCUMENT.pointer(&path[1..]).expect("a reference leads somewhere"))
}

/// The schema and all that it includes.
fn parts(schema: &'static Value) -> Vec<&'static Value> {
    let schema = resolve(schema);
    items(&schema["allOf"]).flat_map(parts).chain([schema]).collect()
}

fn conforms(value: &Value, schema: &'static Value) -> Result<()> {
    let kinds: &[&str] = match value {
        Value::Null => &["null"],
        Value::Bool(_) => &["boolean"],
        Value::Number(number) if number.is_f64() => &["number"],
        Value::Number(_) => &["number", "integer"],
        Value::String(_) => &["string"],
        Value::Array(_) => &["array"],
        Value::Object(_) => &["object"],
    };
    let parts = parts(schema);
    for part in &parts {
        let is_allowed = |kind: &&str| part["type"] == *kind || items(&part["type"]).any(|it| it == kind);
        ensure!(part["type"].is_null() || kinds.iter().any(is_allowed), "{value} is no {}", part["type"]);
        ensure!(
            part["enum"].is_null() || items(&part["enum"]).any(|it| it == value),
            "{value} is not listed"
        );
        ensure!(
            part["anyOf"].is_null() || items(&part["anyOf"]).any(|it| conforms(value, it).is_ok()),
            "{value} fits none"
        );
        for name in items(&part["required"]).flat_map(Value::as_str).filter(|_| value.is_object()) {
            ensure!(value.get(name).is_some(), "{name} is missing");
        }
        items(value).try_for_each(|item| conforms(item, &part["items"]))?;
    }
    for (name, field) in members(value).filter(|_| parts.iter().any(|part| part["properties"].is_object())) {
        let schema = parts.iter().find_map(|part| part["properties"].get(name));
        conforms(field, schema.with_context(|| format!("{name} is undocumented"))?)
            .with_context(|| format!("in {name}"))?;
    }
    Ok(())
}

#[test]
fn an_answer_that_differs_from_the_document_is_caught() {
    let allows = |body| check(&Method::GET, "/api/v1/counts", StatusCode::OK, &body).is_ok();
    assert!(allows(json!({"total": 0, "groups": [], "partial": false, "missing": []})));
    assert!(!allows(json!({"total": 0, "groups": [], "partial": false})));
    assert!(!allows(json!({"total": "0", "groups": [], "partial": false, "missing": []})));
    assert!(!allows(json!({"total": 0, "groups": [], "partial": false, "missing": [], "more": 1})));
    assert!(!allows(json!({"total": 0, "groups": [{}], "partial": false, "missing": []})));
}

#[test]
fn every_route_in_the_source_is_in_the_document() -> Result<()> {
    let (mut routes, mut files) = (BTreeSet::new(), vec![std::path::PathBuf::from("console/src")]);
    while let Some(file) = files.pop() {
        if file.is_dir() {
            files.extend(file.read_dir()?.flatten().map(|entry| entry.path()));
        } else {
            let source = std::fs::read_to_string(file)?;
            let calls =
                source.split(".route(").filter_map(|call| call.trim_start().strip_prefix("\"/api/v1"));
            routes.extend(calls.filter_map(|call| Some(call.split_once('"')?.0.to_owned())));
        }
    }
    assert_eq!(routes, operations().map(|(_, path, _)| path.to_owned()).collect());
    Ok(())
}

#[tokio::test]
async fn every_documented_route_is_served_and_takes_its_parameters_and_fields() -> Result<()> {
    let app = App::start(&impatient_saga(), 1, &[]).await?;
    assert_eq!(app.api.get("/openapi.json").await?, *DOCUMENT);
    let version = app.park_order("parked").await?["version"].clone();
    for (method, template, operation) in operations() {
        let id = if template.starts_with("/sagas") { "parked".into() } else { format!("{}:0:7", app.name) };
        let path = template.replace("{id}", &id).replace("{version}", version.as_str().expect("a version"));
        let names = items(&operation["parameters"]).map(resolve).filter(|it| it["in"] == "query");
        let query: Vec<_> = names.flat_map(|it| it["name"].as_str()).map(|name| format!("{name}=")).collect();
        let request = app.api.request(method.clone(), &format!("{path}?{}", query.join("&")));
        if path.ends_with(".svg") {
            assert!(request.send().await?.error_for_status()?.text().await?.contains("<svg"));
        } else if method == Method::GET {
            let (status, body) = app.api.send(request).await?;
            assert!(status == StatusCode::OK || template.starts_with("/dead-letters/"), "{path}: {body}");
            assert!(!body["error"].to_string().contains("no such route"), "{path}: {body}");
        } else {
            // The error for an unknown field names all the known ones.
            let error = app.api.send(request.json(&json!({"unheardOf": 1}))).await?.1["error"].to_string();
            let schema = resolve(&operation["requestBody"]["content"]["application/json"]["schema"]);
            let known: BTreeSet<_> = error.split('`').skip(3).step_by(2).collect();
            assert_eq!(
                known,
                members(&schema["properties"]).map(|(name, _)| &**name).collect(),
                "{path}: {error}"
            );
        }
    }
    Ok(())
}
