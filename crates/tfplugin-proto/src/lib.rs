//! The code that is generated from `proto/`.

tonic::include_proto!("tfplugin6");
tonic::include_proto!("plugin");
