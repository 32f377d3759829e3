resource "proxmox_virtual_environment_role" "power" {
  role_id    = "Power"
  privileges = ["VM.Audit", "VM.PowerMgmt"]
}
