//! The `consul_datacenters` data source.

use anyhow::Result;
use async_trait::async_trait;
use consul_api::Client;
use tfplugin::{Attr, DataSource, Query, Schema, Value};

pub struct Datacenters;

#[async_trait]
impl DataSource<Client> for Datacenters {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::legacy_id("Always `-`."),
            Attr::strings("datacenters", "Their names, nearest first.").read_only(),
        ];
        Schema::new("The datacenters that Consul knows.", attributes).legacy()
    }

    async fn read(&self, client: &Client, _: &mut Query) -> Result<Value> {
        Ok(Value::object([
            ("id", "-".into()),
            ("datacenters", client.datacenters().await?.into()),
        ]))
    }
}
