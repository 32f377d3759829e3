data "consul_acl_policy" "app" {
  name = "app"
}
