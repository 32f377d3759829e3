//! Users, groups, tokens, roles and ACLs: the contents of `user.cfg`.

mod acl;
mod groups;
mod login;
mod permissions;
mod privileges;
mod roles;
mod tokens;
mod users;

pub use login::Credentials;

use crate::{options::Version, property::Properties, router::Routes};
use std::collections::{BTreeMap, BTreeSet};

pub const ROOT: &str = "root@pam";
pub const ROOT_PASSWORD: &str = "sandbox-root-password";

#[derive(Clone)]
pub struct Access {
    pub users: BTreeMap<String, User>,
    /// Each group's comment.
    pub groups: BTreeMap<String, Option<String>>,
    pub roles: BTreeMap<String, BTreeSet<String>>,
    /// Whether each grant propagates.
    pub acl: BTreeMap<Grant, bool>,
    pub tickets: BTreeMap<String, login::Ticket>,
}

#[derive(Clone, Debug, Default)]
pub struct User {
    pub password: Option<String>,
    pub disabled: bool,
    pub expire: u64,
    /// Comment, email, names and keys.
    pub details: Properties,
    pub groups: BTreeSet<String>,
    pub tokens: BTreeMap<String, Token>,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub secret: String,
    pub privsep: bool,
    pub expire: u64,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    pub path: String,
    pub kind: Subject,
    pub subject: String,
    pub role: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Token,
    User,
    Group,
}

impl Access {
    pub fn new(version: Version) -> Self {
        let root = User {
            password: Some(ROOT_PASSWORD.to_owned()),
            ..User::default()
        };
        Self {
            users: [(ROOT.to_owned(), root)].into(),
            groups: BTreeMap::new(),
            roles: privileges::built_in_roles(version),
            acl: BTreeMap::new(),
            tickets: BTreeMap::new(),
        }
    }

    pub fn all_privileges(&self) -> &BTreeSet<String> {
        &self.roles["Administrator"]
    }

    /// Drops the ACLs of an object that is gone.
    pub fn forget_path(&mut self, path: &str) {
        self.acl.retain(|grant, _| grant.path != path);
    }

    fn token(&self, id: &str) -> Option<&Token> {
        let (user, name) = id.split_once('!')?;
        self.users.get(user)?.tokens.get(name)
    }
}

/// The user, whether `id` is a user's or a token's.
pub fn owner(id: &str) -> &str {
    id.split_once('!').map_or(id, |(user, _)| user)
}

pub fn routes(routes: &mut Routes) {
    acl::routes(routes);
    groups::routes(routes);
    login::routes(routes);
    permissions::routes(routes);
    roles::routes(routes);
    tokens::routes(routes);
    users::routes(routes);
}
