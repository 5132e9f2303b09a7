//! The OpenAPI file, from the table of routes and the types of their bodies.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

use super::ErrorReply;
use super::handlers::Filter;
use super::routes::{self, Route};

const ABOUT: &str = "Served on loopd's Unix socket, which needs no token, and on the TCP port of `--listen`, which takes one \
                     from `loopctl token`. Later versions may add routes, fields and words.";

pub fn openapi() -> Value {
    let settings = || SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let (mut replies, mut requests) = (settings().for_serialize().into_generator(), settings().into_generator());
    let filter = Filter::json_schema(&mut requests).to_value();
    let content = |media_type: &str, schema: Schema| json!({ media_type: { "schema": schema } });
    let error = content("application/json", replies.subschema_for::<ErrorReply>());
    let mut paths = json!({});
    for Route { method, path, summary, query, body, reply, media_type, .. } in
        routes::shared().into_iter().chain(routes::local())
    {
        let in_path = [("name", "string"), ("id", "integer")]
            .into_iter()
            .filter(|(name, _)| path.contains(&format!("{{{name}}}")))
            .map(|(name, kind)| json!({ "name": name, "in": "path", "required": true, "schema": { "type": kind } }));
        let in_query =
            query.iter().map(|name| json!({ "name": name, "in": "query", "schema": filter["properties"][name] }));
        let words = path.split(['/', '{', '}', '.']).filter(|word| !["", "v1"].contains(word));
        let operation = &mut paths[path][method];
        *operation = json!({
            "operationId": ([method].into_iter().chain(words).collect::<Vec<_>>().join("_")),
            "summary": summary,
            "parameters": in_path.chain(in_query).collect::<Vec<_>>(),
            "responses": {
                "200": { "description": "Done", "content": content(media_type, reply(&mut replies)) },
                "default": { "$ref": "#/components/responses/Error" },
            },
        });
        if let Some(body) = body {
            operation["requestBody"] = json!({ "content": content("application/json", body(&mut requests)) });
        }
    }
    let schemas: Map<_, _> =
        requests.take_definitions(true).into_iter().chain(replies.take_definitions(true)).collect();
    json!({
        "openapi": "3.1.0",
        "info": { "title": "loopd", "version": "1", "description": ABOUT },
        "servers": [{ "url": "http://localhost:8080" }],
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": { "Error": { "description": "400, 401, 403, 404, 500 or 503", "content": error } },
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}
