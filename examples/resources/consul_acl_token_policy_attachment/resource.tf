# Lets requests without a token, such as DNS queries, read the catalog.
resource "consul_acl_token_policy_attachment" "anonymous" {
  token_id = "00000000-0000-0000-0000-000000000002"
  policy   = "catalog-read"
}
