# The web team's project. Run it with that team's token in CONSUL_HTTP_TOKEN.

terraform {
  required_providers {
    consul = { source = "terraform.local/pve/consul" }
  }
}

locals {
  url = "https://www.example.com"
}

resource "consul_keys" "settings" {
  key {
    path   = "teams/web/url"
    value  = local.url
    delete = true
  }
}

output "url" {
  value = local.url
}
