//! The hosts and groups kept in Consul's key store, as `inventory` and `enc` both read them.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use consul_api::fleet::{Fleet, Member};
use consul_api::{Client, Settings, kv, read_text};

/// Where the fleet is stored. The CONSUL_* variables supply the rest, as they do for the provider.
#[derive(clap::Args)]
pub struct Source {
    /// The folder in Consul's key store that holds hosts/ and groups/
    #[arg(long, default_value = "inventory")]
    prefix: String,
    /// The Consul agent [default: CONSUL_HTTP_ADDR, else localhost:8500]
    #[arg(long)]
    address: Option<String>,
    /// A file that holds the Consul token [default: CONSUL_HTTP_TOKEN]
    #[arg(long, value_name = "FILE", allow_hyphen_values = true)]
    token_file: Option<String>,
    /// The datacenter [default: the agent's]
    #[arg(long)]
    datacenter: Option<String>,
}

pub struct Store {
    client: Client,
    folder: String,
}

impl Source {
    pub async fn open(&self) -> Result<Store> {
        let token = self
            .token_file
            .as_deref()
            .map(|path| read_text("--token-file", path));
        let settings = Settings {
            address: self.address.clone(),
            datacenter: self.datacenter.clone(),
            token: token.transpose()?,
            ..Settings::default()
        };
        let settings = settings.with_environment(|name| std::env::var(name).ok())?;
        Ok(Store {
            client: Client::new(&settings)?.within(Default::default()).await?,
            folder: kv::as_read(&format!("{}/", self.prefix.trim())),
        })
    }
}

impl Store {
    pub async fn fleet(&self) -> Result<Fleet> {
        let folder = &self.folder;
        let listing = self
            .client
            .list_keys(folder)
            .await
            .with_context(|| format!("cannot read {folder:?}"))?;
        if listing.filtered {
            bail!(
                "Consul hid some keys under {folder:?} from this token, so the answer would be incomplete. \
                 Give it `key_prefix {folder:?} {{ policy = \"read\" }}` with no `deny` below"
            );
        }
        let saw_keys = !listing.entries.is_empty();
        let fleet = Fleet::new(folder, listing.entries);
        if fleet.hosts.is_empty() {
            // The token may see the groups, or the folder key, and nothing else.
            self.require_readable(["hosts/".into()]).await?;
            let found = if saw_keys { "no hosts" } else { "no keys" };
            eprintln!("warning: Consul holds {found} under {folder:?}; see --prefix");
        }
        for key in &fleet.strays {
            eprintln!(
                "warning: the key {key:?} is not part of the inventory layout, and is ignored"
            );
        }
        Ok(fleet)
    }

    /// A host that is not in the fleet is absent only if the token would have seen it.
    pub async fn confirm_absent(&self, host: &str) -> Result<()> {
        self.require_readable([format!("hosts/{host}/")]).await
    }

    /// Likewise, a group of these hosts that has no keys.
    pub async fn confirm_groups<'a>(
        &self,
        fleet: &Fleet,
        hosts: impl IntoIterator<Item = &'a Member>,
    ) -> Result<()> {
        let mut unseen = BTreeSet::from_iter(
            fleet
                .groups
                .is_empty()
                .then(|| consul_api::fleet::EVERYONE.to_owned()),
        );
        for host in hosts {
            unseen.extend(
                host.groups()?
                    .into_iter()
                    .filter(|group| !fleet.groups.contains_key(group)),
            );
        }
        self.require_readable(unseen.into_iter().map(|group| format!("groups/{group}/")))
            .await
    }

    async fn require_readable(&self, below: impl IntoIterator<Item = String>) -> Result<()> {
        let folder = &self.folder;
        let prefixes = Vec::from_iter(below.into_iter().map(|below| format!("{folder}{below}")));
        let readable = self.client.require_readable(&prefixes).await;
        readable.with_context(|| format!("cannot read all of {folder:?}"))
    }
}
