# The database team's project. Its token may read the web team's state, and may not write it.

data "terraform_remote_state" "web" {
  backend = "consul"
  config = {
    path = "teams/web/state/main"
  }
}

output "allowed_origin" {
  value = data.terraform_remote_state.web.outputs.url
}
