resource "consul_acl_policy" "app" {
  name  = "app"
  rules = <<-EOT
    key_prefix "app/" {
      policy = "write"
    }
  EOT
}

resource "consul_acl_token" "app" {
  description = "The application's own keys"
  policies    = [consul_acl_policy.app.name]
}
