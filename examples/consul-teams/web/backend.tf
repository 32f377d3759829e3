# Add this file to a project with a local state, and `terraform init -migrate-state` moves the state
# into Consul. The backend reads CONSUL_HTTP_ADDR and CONSUL_HTTP_TOKEN, as the provider does.

terraform {
  backend "consul" {
    path = "teams/web/state/main"
  }
}
