resource "proxmox_vm" "installer" {
  id        = 130
  node_name = "pve1"
  name      = "installer"

  cpu = {
    cores = 2
    type  = "host"
  }

  cdrom = {
    ide2 = { file_id = "none" }
  }
}
