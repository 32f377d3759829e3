data "consul_acl_role" "deploy" {
  name = "deploy"
}

resource "consul_acl_role_policy_attachment" "app" {
  role_id = data.consul_acl_role.deploy.id
  policy  = "app"
}
