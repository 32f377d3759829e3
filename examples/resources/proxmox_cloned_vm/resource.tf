resource "proxmox_cloned_vm" "web" {
  node_name = "pve1"
  name      = "web"

  clone = {
    source_vm_id = 130
  }

  memory = {
    size = 2048
  }

  network = {
    net0 = { bridge = "vmbr0", tag = 20 }
  }

  disk = {
    scsi1 = { datastore_id = "local-lvm", size_gb = 50 }
  }

  delete = {
    disk = ["ide2"]
  }
}
