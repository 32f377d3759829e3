data "consul_acl_role" "app" {
  name = "app"
}
