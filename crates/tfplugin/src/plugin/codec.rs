//! Values in their envelopes.

use tfplugin_proto as proto;
use tonic::Status;

use super::msgpack;
use crate::Value;

pub fn decode(value: &Option<proto::DynamicValue>) -> Result<Value, Status> {
    msgpack::decode(value.as_ref().map_or(&[], |value| &value.msgpack))
        .map_err(|error| Status::invalid_argument(format!("{error:#}")))
}

pub fn decode_stored(state: &Option<proto::StoredJson>) -> Result<Value, Status> {
    serde_json::from_slice::<serde_json::Value>(state.as_ref().map_or(&[], |state| &state.json))
        .map(Value::from)
        .map_err(|_| Status::invalid_argument("the stored state is not JSON"))
}

pub fn encode(value: &Value) -> Option<proto::DynamicValue> {
    Some(proto::DynamicValue {
        msgpack: msgpack::encode(value),
    })
}

/// Terraform crashes on an identity for a type that has none, so null is not sent.
pub fn encode_identity(identity: &Value) -> Option<proto::Identity> {
    (!identity.is_null()).then(|| proto::Identity {
        value: encode(identity),
    })
}
