resource "consul_acl_policy" "app" {
  name  = "app"
  rules = <<-EOT
    key_prefix "app/" {
      policy = "write"
    }
  EOT
}
