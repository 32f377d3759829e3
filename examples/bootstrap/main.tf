# Logs in as an administrator, makes a user, a role and a token for Terraform, and uses that token in the same run.
# The endpoint and the administrator's login come from the PROXMOX_VE_* variables.

terraform {
  required_providers {
    proxmox = { source = "terraform.local/pve/proxmox" }
  }
}

resource "proxmox_virtual_environment_role" "provisioner" {
  role_id = "Provisioner"

  # For Proxmox VE 9. On 8, VM.Monitor stands in for VM.GuestAgent.Audit.
  privileges = [
    "Datastore.Allocate", "Datastore.AllocateSpace", "Datastore.AllocateTemplate", "Datastore.Audit",
    "Pool.Allocate", "Pool.Audit", "SDN.Use", "Sys.AccessNetwork", "Sys.Audit",
    "VM.Allocate", "VM.Audit", "VM.Clone", "VM.GuestAgent.Audit", "VM.Migrate", "VM.PowerMgmt",
    "VM.Config.CDROM", "VM.Config.CPU", "VM.Config.Cloudinit", "VM.Config.Disk", "VM.Config.HWType",
    "VM.Config.Memory", "VM.Config.Network", "VM.Config.Options",
  ]
}

resource "proxmox_virtual_environment_user" "provisioner" {
  user_id = "provisioner@pve"
  comment = "Managed by Terraform"
}

resource "proxmox_acl" "provisioner" {
  user_id = proxmox_virtual_environment_user.provisioner.user_id
  role_id = proxmox_virtual_environment_role.provisioner.role_id
  path    = "/"
}

# Whatever uses the token is created after the grant, and destroyed before it.
resource "proxmox_user_token" "provisioner" {
  user_id               = proxmox_acl.provisioner.user_id
  token_name            = "terraform"
  privileges_separation = false
}

provider "proxmox" {
  alias     = "provisioner"
  api_token = proxmox_user_token.provisioner.value
}

resource "proxmox_virtual_environment_pool" "guests" {
  provider = proxmox.provisioner
  pool_id  = "guests"
}

output "api_token" {
  value     = proxmox_user_token.provisioner.value
  sensitive = true
}
