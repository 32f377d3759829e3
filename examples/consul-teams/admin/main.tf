# Gives each team a folder, a policy and a token. Run it with a management token in CONSUL_HTTP_TOKEN.

terraform {
  required_providers {
    consul = { source = "terraform.local/pve/consul" }
  }
}

locals {
  teams = toset(["web", "db"])
}

resource "consul_keys" "folders" {
  for_each = local.teams

  key {
    path   = "teams/${each.key}/"
    value  = ""
    delete = true
  }

  key {
    path   = "teams/${each.key}/state/"
    value  = ""
    delete = true
  }
}

resource "consul_acl_policy" "team" {
  for_each = local.teams

  name  = "team-${each.key}"
  rules = <<-EOT
    key_prefix "teams/${each.key}/" {
      policy = "write"
    }

    %{~for other in setsubtract(local.teams, [each.key])~}
    key_prefix "teams/${other}/state/" {
      policy = "read"
    }
    %{~endfor~}

    # The consul backend locks a state with a session.
    session_prefix "" {
      policy = "write"
    }
  EOT
}

resource "consul_acl_token" "team" {
  for_each = local.teams

  description = "Team ${each.key}"
  policies    = [consul_acl_policy.team[each.key].name]
}

# `consul acl token read -id ACCESSOR` shows a team's secret, which thus stays out of this state.
output "accessor_ids" {
  value = { for team, token in consul_acl_token.team : team => token.accessor_id }
}
