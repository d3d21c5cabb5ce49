//! Keeps the tools' schemas within what every client accepts.
//!
//! Cursor and Gemini reject a list of types, such as `["string", "null"]`. Gemini also rejects `$schema`,
//! `additionalProperties` and formats such as `uint32`. One such schema can fail every request to the model.

use rmcp::model::JsonObject;
use serde_json::Value;

/// The same schema with one type for each value, and only the keywords that all clients know.
pub fn portable_schema(schema: &JsonObject) -> JsonObject {
    let nested = |schema: &Value| Some(Value::Object(portable_schema(schema.as_object()?)));
    let keep = |(keyword, value): (&String, &Value)| {
        let value = match (keyword.as_str(), value) {
            ("type", Value::Array(types)) => types.iter().find(|name| *name != "null")?.clone(),
            ("type" | "description" | "required" | "minimum", _) => value.clone(),
            ("items", _) => nested(value)?,
            ("properties", Value::Object(properties)) => {
                properties.iter().filter_map(|(name, schema)| Some((name.clone(), nested(schema)?))).collect()
            }
            _ => return None,
        };
        Some((keyword.clone(), value))
    };
    schema.iter().filter_map(keep).collect()
}
