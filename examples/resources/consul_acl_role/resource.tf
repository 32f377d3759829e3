resource "consul_acl_policy" "app" {
  name  = "app"
  rules = <<-EOT
    key_prefix "app/" {
      policy = "write"
    }
  EOT
}

resource "consul_acl_role" "app" {
  name     = "app"
  policies = [consul_acl_policy.app.id]

  service_identities {
    service_name = "app"
  }
}
