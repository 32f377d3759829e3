resource "proxmox_acl" "operators" {
  group_id = "operators"
  role_id  = "PVEVMUser"
  path     = "/vms"
}
