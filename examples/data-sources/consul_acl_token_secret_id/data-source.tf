data "consul_acl_token_secret_id" "app" {
  accessor_id = "b78d37c7-0ca7-4f4d-99ee-6d9975ce4586"
}
