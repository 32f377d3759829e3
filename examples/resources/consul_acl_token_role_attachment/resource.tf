resource "consul_acl_token_role_attachment" "deploy" {
  token_id = "b78d37c7-0ca7-4f4d-99ee-6d9975ce4586"
  role     = "deploy"
}
