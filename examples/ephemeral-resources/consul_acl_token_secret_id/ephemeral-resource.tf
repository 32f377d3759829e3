resource "consul_acl_token" "app" {
  policies = ["app"]
}

ephemeral "consul_acl_token_secret_id" "app" {
  accessor_id = consul_acl_token.app.accessor_id
}

resource "consul_secret_key" "app_token" {
  path             = "secrets/app/token"
  value_wo         = ephemeral.consul_acl_token_secret_id.app.secret_id
  value_wo_version = 1

  lifecycle {
    replace_triggered_by = [consul_acl_token.app.id]
  }
}
